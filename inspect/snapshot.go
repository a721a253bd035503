package inspect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Snapshot is some pipelines as they were at one moment. Each key is read on its own, so the
// figures of two keys may be an instant apart. It has no result value, but its keys are
// whatever the program's key functions return.
type Snapshot struct {
	Pipelines []Pipeline `json:"pipelines"`
	// Routes and Loads tell of the configuration files that the pipelines come from.
	Routes []Route `json:"routes,omitempty"`
	Loads  []Load  `json:"loads,omitempty"`
}

// Pipeline is one pipeline of a [Snapshot].
type Pipeline struct {
	// Name and Instance are those of its events.
	Name     string `json:"name"`
	Instance string `json:"instance,omitempty"`
	// Layers are outermost first. The layers of a nested pipeline or a standard stack stand in its place.
	Layers   []Layer   `json:"layers"`
	Warnings []Warning `json:"warnings,omitempty"`
	// Bounds are the most that one execution can cost.
	Bounds Bounds `json:"bounds"`
	// Hold is set while the pipeline's retries are off.
	Hold *Hold `json:"hold,omitempty"`
	// Control carries out a command that [Pipeline.Apply] has checked. Call Apply instead.
	Control func(context.Context, Command) error `json:"-"`
}

// Layer is one strategy of a pipeline.
type Layer struct {
	// Name is that of its events. If several layers share one, the later ones end in "#2", "#3" and so on.
	Name string `json:"name"`
	// Kind is the sort of strategy, such as "retry", and Summary its settings in one line.
	Kind     string    `json:"kind"`
	Summary  string    `json:"summary,omitempty"`
	Settings []Setting `json:"settings,omitempty"`
	// DryRun says that the layer only reports what it would refuse.
	DryRun bool `json:"dry_run,omitempty"`
	// States are the least healthy first, and then in the order of their keys.
	States []State `json:"states,omitempty"`
}

// Setting is an option that is set, under its Go name.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// State is what a layer keeps for one key.
type State struct {
	// Kind is the sort of state. The built-in ones are "circuit", "concurrency", "adaptive", "rate",
	// "quota", "budget", "endpoint", "pool" and "cache".
	Kind string `json:"kind"`
	// Key is empty for a layer with no keys, and for the state shared by keys beyond MaxKeys.
	Key string `json:"key"`
	// Status is a word or two, such as "open".
	Status string `json:"status"`
	Health Health `json:"health"`
	// Reason says in plain words why the state is not healthy, or what its status means.
	Reason   string    `json:"reason,omitempty"`
	Readings []Reading `json:"readings,omitempty"`
	// Hold is set while the state is held by hand.
	Hold *Hold `json:"hold,omitempty"`
	// Actions are the holds that it accepts. One that is held also accepts [Release].
	Actions []Action `json:"actions,omitempty"`
}

// Reading is one figure of a [State], such as "in_flight". The name of a time ends in its unit.
type Reading struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

// Health ranks states. A higher one is worse.
type Health int

// The degrees of health.
const (
	Healthy  Health = iota // Calls pass.
	Degraded               // Some calls wait or are turned away, or it is held by hand.
	Failing                // Nearly all calls are turned away.
)

// String returns "healthy", "degraded" or "failing".
func (h Health) String() string {
	if names := [...]string{"healthy", "degraded", "failing"}; h >= 0 && int(h) < len(names) {
		return names[h]
	}
	return "Health(" + strconv.Itoa(int(h)) + ")"
}

// MarshalText returns what String does.
func (h Health) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (h *Health) UnmarshalText(text []byte) error {
	for each := range Failing + 1 {
		if each.String() == string(text) {
			*h = each
			return nil
		}
	}
	return fmt.Errorf("inspect: health is %q: must be healthy, degraded or failing", text)
}

// Health returns that of the pipeline's least healthy state. With its retries off it is at least Degraded.
func (p Pipeline) Health() Health {
	worst := Healthy
	if p.Hold != nil {
		worst = Degraded
	}
	for _, l := range p.Layers {
		for _, s := range l.States {
			worst = max(worst, s.Health)
		}
	}
	return worst
}

// Serving returns the names of the endpoints that calls can reach in the pipeline's innermost pool: those that
// are healthy, and that no inner layer shuts out, as an open circuit does.
func (p Pipeline) Serving() map[string]bool {
	serving, _ := p.endpoints()
	return serving
}

// endpoints is Serving, with the number of healthy endpoints that an inner layer shuts out.
func (p Pipeline) endpoints() (serving map[string]bool, shutOut int) {
	for _, l := range p.Layers {
		if slices.ContainsFunc(l.States, func(s State) bool { return s.Kind == "endpoint" }) {
			serving, shutOut = make(map[string]bool), 0
		}
		for _, s := range l.States {
			switch {
			case s.Kind == "endpoint" && s.Status == "serving" && s.Health == Healthy:
				serving[s.Key] = true
			case s.Health >= Failing && serving[s.Key]:
				delete(serving, s.Key)
				shutOut++
			}
		}
	}
	return serving, shutOut
}

// Warning is something valid that is probably a mistake, such as an option with no effect.
type Warning struct {
	// Layer is the name of the layer in the snapshot. A strategy leaves it empty.
	Layer string `json:"layer"`
	// Field is the Go name of the option, with dots between nested fields. It is empty if the
	// warning is about the whole layer.
	Field string `json:"field,omitempty"`
	// Cause follows the field, or else the layer, in a sentence: "has no effect without MaxQueue".
	Cause string `json:"cause"`
}

// String gives the layer, the field and the cause.
func (w Warning) String() string {
	if w.Field == "" {
		return strings.TrimSpace(w.Layer + " " + w.Cause)
	}
	return strings.TrimPrefix(w.Layer+": "+w.Field+" "+w.Cause, ": ")
}
