package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

// loaded is one pipeline of a file.
type loaded struct {
	steps []step
	// whole serves gauges, snapshots and warnings. Each handle runs a copy for its own type.
	whole *pipeline.Pipeline[any]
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

// validate builds the file of a plan on the state of old, and records its problems. It leaves that state
// as it is, and returns the changes to it. The file has only the pipelines that have no problem.
func (d *decoder) validate(p plan, old *File) (next *File, changes stack.Changes) {
	next = &File{registry: d.Registry, pipelines: make(map[string]*loaded), queries: p.queries, sections: p.sections}
	credentials := credentialsByPipeline(p.clients)
	for _, name := range slices.Sorted(maps.Keys(p.pipelines)) {
		before, steps := len(d.problems), p.pipelines[name]
		for i := range steps {
			s, w := &steps[i], wiring{changes: &changes, addresses: &d.addresses, credentials: credentials[name], steps: steps[i:]}
			if earlier := old.pipelines[name].kept(s); earlier != nil {
				w.state = earlier.state
			}
			d.lines, d.rejected = s.lines, s.rejected
			d.explain(s, s.prepare(&w))
		}
		d.lines, d.rejected = nil, nil
		if !p.faulty[name] && !d.foundSince(before) {
			d.assemble(next, name, steps, p.at)
		}
	}
	d.checkUses(p, next, d.File())
	for _, steps := range p.pipelines {
		for i := range steps {
			steps[i].written = written{}
		}
	}
	return next, changes
}

// prepare makes the strategy of s. A custom one is made on trial, on a state that is thrown away.
func (s *step) prepare(w *wiring) (err error) {
	if s.kind.isCustom() {
		return s.buildCustom(s.kind.newState())
	}
	s.prepared, err = s.kind.prepare(s.options, w)
	if err != nil {
		return err
	}
	rate, isRate := s.options.Interface().(rateOptions)
	s.state, s.ratesTokens = w.state, isRate && rate.Cost != nil
	// A handle may bring a delay generator, so warnings and bounds must allow for one.
	return s.adopt(newStrategy(s.prepared, Handling[any]{DelayGenerator: retry.HintedDelay[any]}))
}

func (s *step) buildCustom(state any) (err error) {
	// A value in a file must not bring down the service that reloads it.
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("it panicked: %v", v)
		}
	}()
	built, err := s.kind.build(s.options, state)
	switch {
	case err != nil:
		return err
	case check.IsNil(built):
		return errors.New("its build function returned no strategy")
	}
	s.customState = state
	return s.adopt(built)
}

// adopt gives a strategy the step's name, and validates it.
func (s *step) adopt(built pipeline.Strategy[any]) error {
	as := pipeline.Description{Name: s.name}
	if pipeline.Inspect(built).Kind == "custom" {
		as.Kind = s.id.kind
	}
	s.built = pipeline.Described(as, built)
	return s.built.(pipeline.Validator).Validate()
}

// explain records the problems of a step's options.
func (d *decoder) explain(s *step, err error) {
	for _, err := range check.Split(err) {
		d.invalid(s.at, s.options.Type(), err)
	}
}

// assemble adds a pipeline to f. It finds what a strategy cannot see alone, such as a name that a custom one gives itself.
func (d *decoder) assemble(f *File, name string, steps []step, at place) {
	strategies := make([]pipeline.Strategy[any], len(steps))
	for i, s := range steps {
		strategies[i] = s.built
	}
	whole, err := pipeline.New(pipeline.Options{Name: name, Instance: d.opts.Instance}, strategies...)
	if err != nil {
		d.failf(at, "has an %v", err)
		return
	}
	f.pipelines[name] = &loaded{steps: steps, whole: whole}
}

// commitCustom builds the custom strategies of next on the state that they keep. That is the one part of a
// commit that can fail, so it comes first. After a problem it gives that state its old options again.
func (d *decoder) commitCustom(next, old *File, at place) {
	var touched []step
	for _, name := range slices.Sorted(maps.Keys(next.pipelines)) {
		steps, rebuilt := next.pipelines[name].steps, false
		for i := 0; i < len(steps) && len(d.problems) == 0; i++ {
			s := &steps[i]
			if !s.kind.isCustom() {
				continue
			}
			state := s.kind.newState()
			if before := old.pipelines[name].kept(s); before != nil {
				state, touched = before.customState, append(touched, *before)
			}
			d.explain(s, s.buildCustom(state))
			rebuilt = true
		}
		if rebuilt && len(d.problems) == 0 {
			d.assemble(next, name, steps, at)
		}
	}
	if len(d.problems) == 0 {
		return
	}
	for _, s := range touched {
		_ = s.buildCustom(s.customState) // This cannot fail, since the same options were accepted before.
	}
}
