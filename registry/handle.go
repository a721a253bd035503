package registry

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// Handling is what the calling code knows about its protocol. It serves each built-in
// strategy for which the file names no function. Each adapter's Handling function gives one.
// Its fields are those of [predicate.Handling]: ShouldHandle, DelayGenerator and Key.
type Handling[T any] predicate.Handling[T]

// Get returns the pipeline called name, or an error that lists the known names.
// Each execution runs on the file that is in force when it starts, so call Get
// once and keep the result. From then on, a file without that name is refused.
//
// All handles of one name share its state, whatever their type and handling. The first
// handling with a Key starts that state afresh, for each key; a handle without one has the key "".
func Get[T any](r *Registry, name string, handling Handling[T]) (*pipeline.Pipeline[T], error) {
	if !r.made() {
		return nil, errNotMade
	}
	switch p := r.coded[name].(type) {
	case nil:
	case *pipeline.Pipeline[T]:
		return p, nil
	case *pipeline.Pipeline[any]:
		return pipeline.New(pipeline.Options{Name: name, RetrySwitch: r.retrySwitch(name)}, pipeline.Adapt[T](p.AsStrategy()))
	default:
		return nil, fmt.Errorf("registry: pipeline %q was built in code for another result type than %v", name, reflect.TypeFor[T]())
	}
	if err := r.claim(name); err != nil {
		return nil, err
	}
	h := &handle{registry: r, name: name}
	if h.Key = handling.Key; h.Key != nil {
		fresh, err := r.keyByDependency(name)
		if err != nil {
			return nil, err
		}
		gauges.Show(fresh, r.opts.Listeners)
	}
	if handling.ShouldHandle != nil {
		h.ShouldHandle = liftPredicate(handling.ShouldHandle)
	}
	if handling.DelayGenerator != nil {
		h.DelayGenerator = liftDelay(handling.DelayGenerator)
	}
	return pipeline.New(r.optionsFor(name), pipeline.Adapt[T](h))
}

// claimFromFile is claim for code that wants the state of a pipeline, which only those of a file show.
func (r *Registry) claimFromFile(name string) error {
	switch {
	case !r.made():
		return errNotMade
	case r.coded[name] != nil:
		return fmt.Errorf("registry: pipeline %q was built in code: use the state that it was built with", name)
	}
	return r.claim(name)
}

func (r *Registry) claim(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if (*r.current.Load())[name] == nil {
		return fmt.Errorf("registry: no pipeline is named %q: %s", name, known(r.Names()))
	}
	r.inUse[name] = true
	return nil
}

// handle forwards to the pipeline in force. Its handling travels in the context,
// so that a load builds one pipeline however many handles there are.
type handle struct {
	Handling[any]
	registry *Registry
	name     string
}

type handleKey struct{}

func (h *handle) current() pipeline.Strategy[any] {
	return (*h.registry.current.Load())[h.name].strategy
}

// ForwardsTo lets a snapshot show the layers that are in force.
func (h *handle) ForwardsTo() *pipeline.Pipeline[any] {
	return (*h.registry.current.Load())[h.name].whole
}

func (h *handle) Describe() pipeline.Description {
	return h.current().(pipeline.Describer).Describe()
}

func (h *handle) Execute(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
	// Even a zero handling is set, to hide that of an execution further out.
	return h.current().Execute(ctx.WithContext(context.WithValue(ctx.Context, handleKey{}, h)), next)
}

// HandlingOf returns the handling that was given to [Get] for the running execution,
// or the zero value. A custom strategy can fall back on it, as the built-in ones do.
func HandlingOf(ctx pipeline.Context) Handling[any] {
	if h, ok := ctx.Value(handleKey{}).(*handle); ok {
		return h.Handling
	}
	return Handling[any]{}
}

// handledOr returns the predicate of a strategy for which the file names none.
func handledOr(usual predicate.Predicate[any]) predicate.Predicate[any] {
	return func(a predicate.Arguments[any]) bool {
		if own := HandlingOf(a.Context).ShouldHandle; own != nil {
			return own(a)
		}
		return usual(a)
	}
}

type delayGenerator = func(predicate.Arguments[any]) (time.Duration, bool)

// hintedOr returns the generator of a retry for which the file names none. The
// strategy's usual one may be nil.
func hintedOr(usual delayGenerator) delayGenerator {
	return func(a predicate.Arguments[any]) (time.Duration, bool) {
		if own := HandlingOf(a.Context).DelayGenerator; own != nil {
			return own(a)
		}
		if usual == nil {
			return 0, false
		}
		return usual(a)
	}
}
