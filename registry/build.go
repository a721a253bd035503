package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/retry"
)

// loaded is one pipeline of a file.
type loaded struct {
	steps []step
	// whole serves gauges, snapshots and warnings. Each handle runs a copy for its own type.
	whole  *pipeline.Pipeline[any]
	quotas []quota
	stores []*cache.Store
}

// kept returns the step of l whose state s inherits, or nil. l may be nil.
func (l *loaded) kept(s *step) *step {
	if l == nil || !s.kind.stateful {
		return nil
	}
	if i := slices.IndexFunc(l.steps, func(old step) bool { return old.id == s.id }); i >= 0 {
		return &l.steps[i]
	}
	return nil
}

// build makes the strategy of s on state, and validates it.
func (s *step) build(state any) (err error) {
	// A value in a file must not bring down the service that reloads it.
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("it panicked: %v", v)
		}
	}()
	var built pipeline.Strategy[any]
	if s.kind.prepare == nil {
		built, err = s.kind.build(s.options, state)
	} else {
		s.prepared, err = s.kind.prepare(s.options, state)
		if err == nil { // A handle may bring a delay generator, so warnings and bounds must allow for one.
			built = newStrategy(s.prepared, Handling[any]{DelayGenerator: retry.HintedDelay[any]})
		}
	}
	switch {
	case err != nil:
		return err
	case check.IsNil(built):
		return errors.New("its build function returned no strategy")
	}
	as := pipeline.Description{Name: s.name}
	if pipeline.Inspect(built).Kind == "custom" {
		as.Kind = s.id.kind
	}
	s.state, s.built = state, pipeline.Described(as, built)
	return s.built.(pipeline.Validator).Validate()
}

// takeOver builds p's pipelines, reusing the state in old. After a problem it restores old's options and returns
// nil.
//
// That state is serving calls, so whatever can fail goes first: a trial on new state, then the custom strategies,
// and last the built-in ones.
func (d *decoder) takeOver(p plan, old map[string]*loaded) (next map[string]*loaded) {
	var touched []step
	defer func() {
		if next == nil {
			for _, s := range touched {
				_ = s.build(s.state) // This cannot fail, since the same options were accepted before.
			}
		}
	}()
	d.lines, d.rejected = nil, nil
	names := slices.Sorted(maps.Keys(p.pipelines))
	for name := range d.byDependency {
		for i, s := range p.pipelines[name] {
			if !s.kind.custom {
				p.pipelines[name][i].options = withDependencyKey(s.options)
			}
		}
	}
	made := d.assemble(p, names)
	for _, custom := range []bool{true, false} {
		if made == nil {
			return nil
		}
		for _, name := range names {
			for i := range p.pipelines[name] {
				s := &p.pipelines[name][i]
				if s.kind.custom != custom {
					continue
				}
				state := s.kind.newState()
				if before := old[name].kept(s); before != nil {
					state, touched = before.state, append(touched, *before)
				}
				if !d.try(s, state) {
					return nil
				}
			}
		}
		made = d.assemble(p, names)
	}
	return made
}

// try builds s on state, and records any problems with its options.
func (d *decoder) try(s *step, state any) bool {
	err := s.build(state)
	for _, err := range check.Split(err) {
		d.invalid(s.at, s.options.Type(), err)
	}
	return err == nil
}

// assemble joins the strategies as last built, or returns nil. It finds what a
// strategy cannot see alone, such as a name that a custom one gives itself.
func (d *decoder) assemble(p plan, names []string) map[string]*loaded {
	made := make(map[string]*loaded)
	for _, name := range names {
		l := &loaded{steps: p.pipelines[name]}
		strategies := make([]pipeline.Strategy[any], len(l.steps))
		for i, s := range l.steps {
			strategies[i] = s.built
			l.noteQuota(s)
			l.noteStore(s)
		}
		whole, err := pipeline.New(pipeline.Options{Name: name, Instance: d.opts.Instance}, strategies...)
		l.whole = whole
		if err != nil {
			d.failf(p.at, "has an %v", err)
		}
		made[name] = l
	}
	if len(d.problems) > 0 {
		return nil
	}
	return made
}
