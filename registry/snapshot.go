package registry

import (
	"context"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Snapshot returns every pipeline with its layers, settings, warnings and live state, sorted by name,
// with the file's routes and its last load.
// A hold lasts through each load that keeps the pipeline, and the name and kind of the held strategy.
func (r *Registry) Snapshot() (all inspect.Snapshot) {
	if !r.made() {
		return all
	}
	f := r.File()
	for _, name := range f.names() {
		p, _ := f.snapshotOf(name)
		all.Pipelines = append(all.Pipelines, p)
	}
	all.Routes = f.shownRoutes()
	if last := r.lastLoad.Load(); last != nil {
		all.Loads = []inspect.Load{*last}
	}
	return all
}

// shownRoutes returns the clients' patterns, and then the server's.
func (f *File) shownRoutes() (list []inspect.Route) {
	for _, c := range f.clients {
		list = append(list, inspect.Route{Pattern: c.Pattern, Pipeline: c.Pipeline})
	}
	for _, route := range f.routeList {
		shown := inspect.Route{Server: true, Pattern: route.Pattern, Exempt: route.Exempt}
		if !route.Exempt {
			shown.Pipeline = f.server.Pipeline
		}
		if route.Priority != nil {
			shown.Priority = route.Priority.String()
		}
		list = append(list, shown)
	}
	if f.server.Pipeline != "" {
		list = append(list, inspect.Route{Server: true, Pipeline: f.server.Pipeline})
	}
	return list
}

// snapshotOf returns a pipeline of f or of code.
func (f *File) snapshotOf(name string) (_ inspect.Pipeline, ok bool) {
	p, coded := f.registry.coded[name].(interface{ Snapshot() inspect.Snapshot })
	switch l := f.pipelines[name]; {
	case coded:
	case l == nil:
		return inspect.Pipeline{}, false
	default:
		p = view(f.registry.optionsFor(name), l.whole)
	}
	return p.Snapshot().Pipelines[0], true
}

// view returns whole with the listeners and the clock that a handle gives it.
func view(opts pipeline.Options, whole *pipeline.Pipeline[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New[any](opts, pipeline.Dynamic[any]{Current: func() *pipeline.Pipeline[any] { return whole }}))
}

// retryOverride returns the override that every handle of the named pipeline shares, in every load.
func (r *Registry) retryOverride(name string) *pipeline.Override {
	if r.opts.RetryOverride != nil {
		return r.opts.RetryOverride
	}
	s, _ := r.retryOverrides.LoadOrStore(name, new(pipeline.Override))
	return s.(*pipeline.Override)
}

// changes are what listeners have yet to hear of a load.
type changes struct {
	before, after *File
	gauges        []*gauges.Source // those that are new
	unresolved    []telemetry.Event
	held          *lateListener
}

// announce reports a load, ends the holds on what it has dropped, begins the file's, and reports the new warnings.
func (r *Registry) announce(ctx context.Context, c changes, loaded telemetry.Event) {
	for name, old := range c.before.pipelines {
		r.releaseDropped(pipeline.From(ctx).Context, name, old, c.after.pipelines[name])
	}
	c.held.begin()
	r.applyHolds(ctx, c.before)
	for _, e := range append([]telemetry.Event{loaded}, c.unresolved...) {
		r.reportOwn(ctx, e)
	}
	if len(r.opts.Listeners) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.after.pipelines)) {
		var known []inspect.Warning
		if old := c.before.pipelines[name]; old != nil {
			known = old.whole.Warnings()
		}
		for _, w := range c.after.pipelines[name].whole.Warnings() {
			if !slices.Contains(known, w) {
				e := options.Event(w)
				e.Source = telemetry.Source{Pipeline: name, Instance: r.opts.Instance, Strategy: w.Layer}
				r.report(ctx, e)
			}
		}
	}
}

// releaseDropped ends the holds of old that next, which may be nil, does not have. Otherwise they
// would vanish with no word, and leave their timers running.
func (r *Registry) releaseDropped(ctx context.Context, name string, old, next *loaded) {
	const note = "a load has dropped what it held"
	for _, s := range old.steps {
		if s.kind.isCustom() || !s.kind.stateful { // The state of a custom strategy may live on in the program.
			continue
		}
		before := stepSnapshot(r.optionsFor(name), &s)
		dropped := heldIn(before)
		if heir := next.kept(&s); heir != nil && len(dropped) > 0 {
			after := stepSnapshot(r.optionsFor(name), heir)
			// A hold would stop nothing in a dry run, and would come back to life after it.
			after.Layers = slices.DeleteFunc(after.Layers, func(l inspect.Layer) bool { return l.DryRun })
			for state := range heldIn(after) {
				delete(dropped, state)
			}
		}
		holds := holdsOn(before)
		for state, layer := range dropped {
			h := holds[[2]string{layer, state.key}]
			if !h.FromFile {
				release(ctx, before, [2]string{layer, state.key}, note)
				continue
			}
			// The file may still ask for it, so it stays for the calls in flight, with no timer to outlive them.
			silent := stepSnapshot(pipeline.Options{}, &s)
			_ = silent.Control(ctx, inspect.Command{Action: h.Action, Layer: layer, Key: state.key, Note: h.Note, FromFile: true}) // It held this a moment ago.
		}
	}
	if next == nil {
		if s := r.dropRetryOverride(name); s != nil {
			s.Set(ctx, inspect.Command{Action: inspect.RetriesOn, Note: note}, nil)
		}
	}
}

// dropRetryOverride forgets and returns the override of a pipeline, unless a later load has brought that back.
func (r *Registry) dropRetryOverride(name string) *pipeline.Override {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.committed.pipelines[name] != nil {
		return nil
	}
	s, _ := r.retryOverrides.LoadAndDelete(name)
	dropped, _ := s.(*pipeline.Override)
	return dropped
}

// stepSnapshot returns one step of a pipeline, as if it had no others.
func stepSnapshot(opts pipeline.Options, s *step) inspect.Pipeline {
	return view(opts, pipeline.Must(pipeline.New(pipeline.Options{}, s.built))).Snapshot().Pipelines[0]
}

// heldState names a state of one step. It leaves out the layer, whose name a load may change while it keeps the state.
type heldState struct{ kind, key string }

// heldIn returns the layer of each state in p that is held.
func heldIn(p inspect.Pipeline) map[heldState]string {
	held := make(map[heldState]string)
	for _, l := range p.Layers {
		for _, s := range l.States {
			if s.Hold != nil {
				held[heldState{s.Kind, s.Key}] = l.Name
			}
		}
	}
	return held
}
