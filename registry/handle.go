package registry

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// Handling is what the calling code knows about its protocol; see [predicate.Handling].
type Handling[T any] = predicate.Handling[T]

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
		return pipeline.New(pipeline.Options{Name: name, RetryOverride: r.retryOverride(name)}, pipeline.Adapt[T](p.AsStrategy()))
	default:
		return nil, fmt.Errorf("registry: pipeline %q was built in code for another result type than %v", name, reflect.TypeFor[T]())
	}
	if err := r.claim(name, handling.ValidateEndpoint); err != nil {
		return nil, err
	}
	handling.ShouldHandle = predicate.Once(handling.ShouldHandle)
	h := &handle[T]{registry: r, name: name, handling: handling}
	h.untyped.Key = handling.Key
	if handling.Key != nil {
		changed, err := r.keyByDependency(name)
		if err != nil {
			return nil, err
		}
		gauges.Show(changed.gauges, r.opts.Listeners)
		r.announce(context.Background(), changed)
	}
	if handling.ShouldHandle != nil {
		h.untyped.ShouldHandle = liftPredicate(handling.ShouldHandle)
	}
	if handling.DelayGenerator != nil {
		h.untyped.DelayGenerator = liftDelay(handling.DelayGenerator)
	}
	// Even a zero handling is put in the context, to hide that of an execution further out.
	withHandling := func(ctx context.Context) context.Context { return handlingKey.With(ctx, h.untyped) }
	return pipeline.New[T](r.optionsFor(name), pipeline.Dynamic[T]{Current: h.current, Values: withHandling})
}

// claimFromFile is claim for code that wants the state of a pipeline, which only those of a file show.
func (r *Registry) claimFromFile(name string) error {
	switch {
	case !r.made():
		return errNotMade
	case r.coded[name] != nil:
		return fmt.Errorf("registry: pipeline %q was built in code: use the state that it was built with", name)
	}
	return r.claim(name, nil)
}

func (r *Registry) claim(name string, validateEndpoint func(string) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if (*r.current.Load())[name] == nil {
		return fmt.Errorf("registry: no pipeline is named %q: %s", name, known(r.Names()))
	}
	r.inUse[name] = true
	if validateEndpoint != nil {
		r.validators[name] = validateEndpoint
	}
	return nil
}

// handle runs the pipeline in force, which it makes for its type at the first call after each load.
// Its handling also travels in the context, for the strategies and keys that all handles share.
type handle[T any] struct {
	registry *Registry
	name     string
	handling Handling[T]
	untyped  Handling[any]
	latest   atomic.Pointer[madeFrom[T]]
}

// madeFrom is a handle's pipeline, and the load that it came from.
type madeFrom[T any] struct {
	load     *map[string]*loaded
	pipeline *pipeline.Pipeline[T]
}

var handlingKey = pipeline.NewKey[Handling[any]]("handling")

func (h *handle[T]) current() *pipeline.Pipeline[T] {
	load := h.registry.current.Load()
	m := h.latest.Load()
	if m == nil || m.load != load {
		m = &madeFrom[T]{load, h.forType((*load)[h.name])}
		h.latest.Store(m)
	}
	return m.pipeline
}

// HandlingOf returns the handling that was given to [Get] for the running execution,
// or the zero value. A custom strategy can fall back on it, as the built-in ones do.
func HandlingOf(ctx pipeline.Context) Handling[any] {
	h, _ := handlingKey.Get(ctx)
	return h
}

// handledOr returns the predicate of an adapted strategy for which the file names none.
func handledOr(usual predicate.Predicate[any]) predicate.Predicate[any] {
	return func(a predicate.Arguments[any]) bool {
		if own := HandlingOf(a.Context).ShouldHandle; own != nil {
			return own(a)
		}
		return usual(a)
	}
}

type delayGenerator = func(predicate.Arguments[any]) (time.Duration, bool)
