package inspect

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// Inspector is how a strategy, or a limiter, describes itself.
// Inspect and the functions that it returns may be called at any time, from any goroutine.
// Inspect itself must be quick, so it leaves the reading of state to [Details.States].
type Inspector interface{ Inspect() Details }

// Details is what an [Inspector] tells of itself. Every field is optional. None may contain a
// secret or a result value.
type Details struct {
	// Name identifies a layer in errors and events, and an unnamed one goes by its Kind, such as "retry".
	// Summary gives the settings in one line.
	Name, Kind, Summary string
	Settings            []Setting
	// DryRun says that the layer only reports what it would refuse.
	DryRun bool
	// States gives the live state of each key, in any order.
	States iter.Seq[State]
	// Gauges maps the name of a reading to that of a gauge, which listeners get as the sum
	// over the states.
	Gauges map[string]string
	// Measure takes the place of Gauges, for gauges that are no such sums.
	Measure func() []telemetry.Gauge
	// Warnings finds the likely mistakes in the layer's options and in its place in the pipeline.
	Warnings func(Place) []Warning
	// Bounds returns the most that a call of the layer can cost, given that of a call to the
	// layers inside it. Nil adds a caveat that the layer is taken to add nothing.
	Bounds func(at Place, inner Bounds) Bounds
	// Control carries out a command on a state that accepts it. Pass it on to a pipeline.Override's Apply,
	// which checks, keeps, reports and ends the hold. Ctx has the layer's clock and listeners.
	Control func(ctx context.Context, c Command) error
}

// Place is where a layer stands in its pipeline.
type Place struct {
	// Outer and Inner are the layers around it and inside it, outermost first, without their states.
	Outer, Inner []Layer
	// Timeout, unless 0, is the shortest time limit of the outer layers.
	Timeout time.Duration
}

// NearestOuter returns the name of the nearest outer layer that is of one of the kinds, or "".
func (p Place) NearestOuter(kinds ...string) string {
	for _, l := range slices.Backward(p.Outer) {
		if slices.Contains(kinds, l.Kind) {
			return l.Name
		}
	}
	return ""
}

// NearestInner returns the name of the nearest inner layer that is of one of the kinds, or "".
func (p Place) NearestInner(kinds ...string) string {
	for _, l := range p.Inner {
		if slices.Contains(kinds, l.Kind) {
			return l.Name
		}
	}
	return ""
}
