package pipeline

import "sync/atomic"

// replaceable is a strategy that runs a pipeline which is replaced from time to time, and adds
// values to its context. That of a registry is one.
type replaceable[T any] interface {
	Current() *Pipeline[T]
	valuer
}

// valuer returns nil for a key that it does not have.
type valuer interface{ Value(key any) any }

// replaced lets a pipeline whose only strategy is replaceable run the layers in force as its
// own, which saves it from joining them at each execution.
type replaced[T any] struct {
	source replaceable[T]
	latest atomic.Pointer[splice[T]]
}

// splice is a pipeline with the layers of inner in place of the replaceable strategy.
type splice[T any] struct{ inner, whole *Pipeline[T] }

// replacedIn returns nil unless strategies is one that is replaceable.
func replacedIn[T any](strategies []Strategy[T]) *replaced[T] {
	if len(strategies) == 1 {
		if source, ok := strategies[0].(replaceable[T]); ok {
			return &replaced[T]{source: source}
		}
	}
	return nil
}

// inForce returns the pipeline whose layers an execution of p runs if it starts now.
func (p *Pipeline[T]) inForce() *Pipeline[T] {
	if p.replaced == nil {
		return p
	}
	return p.replaced.splicedInto(p)
}

func (r *replaced[T]) splicedInto(p *Pipeline[T]) *Pipeline[T] {
	inner := r.source.Current()
	if s := r.latest.Load(); s != nil && s.inner == inner {
		return s.whole
	}
	whole := link(p.configs[0].settings, []Strategy[T]{inner.AsStrategy()}, p.layers[0].discard)
	whole.values = r.source
	r.latest.Store(&splice[T]{inner: inner, whole: whole})
	return whole
}
