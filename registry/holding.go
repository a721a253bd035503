package registry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// commandsIn returns what h asks of a pipeline, as it is now.
func (h *hold) commandsIn(f *File, p inspect.Pipeline, now time.Time) (list []inspect.Command) {
	c := inspect.Command{Action: inspect.Action(h.Action), For: h.Until.time.Sub(now), Note: h.Note, FromFile: true}
	c.Confirmed = true // A drain is meant for every replica, however its other endpoints are just now.
	switch {
	case c.For <= 0:
		return nil
	case h.kind() == "":
		return []inspect.Command{c}
	}
	keys := []string{h.Key}
	if s, _, _ := innermostPool(f.steps(h.Pipeline)); s != nil && h.Key != "" {
		keys = s.state.pool.namesFor(h.Key)
	}
	for _, l := range h.layersIn(p) {
		for _, key := range keys {
			if c.Action != inspect.Drain || slices.ContainsFunc(l.States, func(s inspect.State) bool { return s.Key == key }) {
				c.Layer, c.Key = l.Name, key
				list = append(list, c)
			}
		}
	}
	return list
}

// applyHolds makes the pipelines agree with the holds of the file in force. Old, unless nil, is the file before it.
func (r *Registry) applyHolds(ctx context.Context, old *File) {
	for f := r.File(); ; f = r.File() {
		held := f.holdsByPipeline()
		names := slices.Collect(maps.Keys(held))
		if old != nil {
			names = slices.AppendSeq(names, maps.Keys(old.holdsByPipeline()))
		}
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if p, ok := f.snapshotOf(name); ok {
				for _, failure := range r.holdOnly(pipeline.From(ctx).Context, f, p, held[name]) {
					r.report(ctx, failure)
				}
			}
		}
		if r.File() == f {
			return
		}
		old = f // Another load has come between, whose holds these may have undone.
	}
}

// holdOnly ends the other holds that a file has put on p, and begins those of holds that are not in force. It returns
// a warning for each that p refuses.
func (r *Registry) holdOnly(ctx context.Context, f *File, p inspect.Pipeline, holds []hold) (failures []telemetry.Event) {
	inForce, now := holdsOn(p), r.now()
	var begin []inspect.Command
	for _, h := range holds {
		for _, c := range h.commandsIn(f, p, now) {
			if shown := redact.Fingerprint(c.Key); inForce[[2]string{c.Layer, shown}] != nil {
				c.Key = shown
			}
			at := [2]string{c.Layer, c.Key}
			if !covers(inForce[at], c, h.Until.time) {
				begin = append(begin, c)
			}
			delete(inForce, at)
		}
	}
	for at, h := range inForce {
		if h.FromFile {
			release(ctx, p, at, "the file no longer has it")
		}
	}
	for _, c := range begin {
		if err := p.Control(ctx, c); err != nil {
			e := options.Event(inspect.Warning{Layer: c.Layer, Cause: fmt.Sprintf("cannot take the file's hold of %q: %v", c.Key, err)})
			e.Source = telemetry.Source{Pipeline: p.Name, Instance: p.Instance, Strategy: c.Layer}
			failures = append(failures, e)
		}
	}
	return failures
}

// covers reports whether a hold in force, which may be nil, is the one that c begins, or an operator's that does the same for longer.
func covers(h *inspect.Hold, c inspect.Command, until time.Time) bool {
	switch {
	case h == nil || h.Action != c.Action:
		return false
	case h.FromFile:
		return h.Note == c.Note && h.Until.Sub(until).Abs() < time.Second
	}
	return h.Until.IsZero() || h.Until.After(until)
}

// holdsOn returns the holds of p by their layers and keys, both of which are empty for its retries.
func holdsOn(p inspect.Pipeline) map[[2]string]*inspect.Hold {
	holds := make(map[[2]string]*inspect.Hold)
	if p.Hold != nil {
		holds[[2]string{}] = p.Hold
	}
	for _, l := range p.Layers {
		for _, s := range l.States {
			if s.Hold != nil {
				holds[[2]string{l.Name, s.Key}] = s.Hold
			}
		}
	}
	return holds
}

func release(ctx context.Context, p inspect.Pipeline, at [2]string, note string) {
	c := inspect.Command{Action: inspect.Release, Layer: at[0], Key: at[1], Note: note}
	if c.Layer == "" {
		c.Action = inspect.RetriesOn
	}
	_ = p.Control(ctx, c) // It fails only if what was held has just gone.
}

// holdAhead begins the holds of a file that is about to be in force, so that no call finds new state without its hold.
// The load has not ended, so the events wait in the listener that it returns.
func (r *Registry) holdAhead(ctx context.Context, f *File) *lateListener {
	late := &lateListener{listeners: r.opts.Listeners}
	for name, holds := range f.holdsByPipeline() {
		if l := f.pipelines[name]; l != nil {
			opts := r.optionsFor(name)
			opts.Listeners = []telemetry.Listener{late}
			r.holdOnly(ctx, f, view(opts, l.whole).Snapshot().Pipelines[0], holds) // What fails is tried again, and reported then.
		}
	}
	return late
}

func (f *File) holdsByPipeline() map[string][]hold {
	held := make(map[string][]hold)
	for _, h := range f.holds {
		held[h.Pipeline] = append(held[h.Pipeline], h)
	}
	return held
}

// lateListener keeps events until begin is called, and from then on passes them on.
type lateListener struct {
	listeners []telemetry.Listener
	mu        sync.Mutex
	begun     bool
	waiting   []func()
}

func (l *lateListener) Handle(ctx context.Context, e telemetry.Event) {
	pass := func() {
		for _, listener := range l.listeners {
			listener.Handle(ctx, e)
		}
	}
	l.mu.Lock()
	begun := l.begun
	if !begun {
		l.waiting = append(l.waiting, pass)
	}
	l.mu.Unlock()
	if begun {
		pass()
	}
}

func (l *lateListener) begin() {
	l.mu.Lock()
	waiting := l.waiting
	l.begun, l.waiting = true, nil
	l.mu.Unlock()
	for _, pass := range waiting {
		pass()
	}
}
