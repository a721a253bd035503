package registry

import (
	"context"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Snapshot returns every pipeline with its layers, settings, warnings and live state, sorted by name.
// A hold lasts through each load that keeps the pipeline, and the name and kind of the held strategy.
func (r *Registry) Snapshot() (all inspect.Snapshot) {
	if !r.made() {
		return all
	}
	current := *r.current.Load()
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(r.coded)), maps.Keys(current)))) {
		p, coded := r.coded[name].(interface{ Snapshot() inspect.Snapshot })
		if !coded {
			// This gives the layers the listeners and the clock that a handle gives them.
			p = pipeline.Must(pipeline.New[any](r.optionsFor(name), frozen{current[name].strategy, current[name].whole}))
		}
		all.Pipelines = append(all.Pipelines, p.Snapshot().Pipelines...)
	}
	return all
}

// frozen is a handle that later loads leave as it is.
type frozen struct {
	pipeline.Strategy[any]
	whole *pipeline.Pipeline[any]
}

func (f frozen) ForwardsTo() *pipeline.Pipeline[any] { return f.whole }

// retrySwitch returns the switch that every handle of the named pipeline shares, in every load.
func (r *Registry) retrySwitch(name string) *pipeline.Switch {
	if r.opts.RetrySwitch != nil {
		return r.opts.RetrySwitch
	}
	s, _ := r.retrySwitches.LoadOrStore(name, new(pipeline.Switch))
	return s.(*pipeline.Switch)
}

// changes are what listeners have yet to hear of a load.
type changes struct {
	before, after map[string]*loaded
}

// announce ends the holds on the retries of pipelines that are gone, and reports the new warnings.
func (r *Registry) announce(ctx context.Context, c changes) {
	for name := range c.before {
		if c.after[name] != nil {
			continue
		}
		if s, ok := r.retrySwitches.LoadAndDelete(name); ok {
			s.(*pipeline.Switch).Set(ctx, inspect.Command{Action: inspect.RetriesOn, Note: "the pipeline has left the file"}, nil)
		}
	}
	if len(r.opts.Listeners) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.after)) {
		var known []inspect.Warning
		if old := c.before[name]; old != nil {
			known = old.whole.Warnings()
		}
		for _, w := range c.after[name].whole.Warnings() {
			if !slices.Contains(known, w) {
				e := options.Event(w)
				e.Source = telemetry.Source{Pipeline: name, Instance: r.opts.Instance, Strategy: w.Layer}
				r.report(ctx, e)
			}
		}
	}
}
