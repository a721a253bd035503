package pipeline

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/holdfast/holdfast/outcome"
)

// Dynamic is a strategy that runs a pipeline which is replaced from time to time, as one from a file
// is. Snapshots show the layers in force. Their gauges and warnings are for whoever replaces them to
// report. As a pipeline's only strategy it costs no more than those layers do.
type Dynamic[T any] struct {
	// Current returns the pipeline in force. It runs for each execution, so it must be quick.
	Current func() *Pipeline[T]
	// Values, if set, adds values to the context of those layers. It must add the same ones to any
	// context, and change nothing else.
	Values func(context.Context) context.Context
}

// Validate reports a Current that is nil or gives no pipeline. [New] calls it.
func (d Dynamic[T]) Validate() error {
	if d.Current == nil || !d.Current().built() {
		return errors.New("Current gives no pipeline: it must return one that New has made") //nolint:staticcheck // It starts with a field's name.
	}
	return nil
}

// Execute runs the pipeline in force.
func (d Dynamic[T]) Execute(ctx Context, next Next[T]) outcome.Outcome[T] {
	p := d.Current()
	if !p.built() {
		return outcome.Outcome[T]{Err: errNotBuilt}
	}
	if d.Values != nil {
		ctx = ctx.WithContext(d.Values(ctx.inner()))
	}
	return nested[T]{p}.Execute(ctx, next)
}

func (d Dynamic[T]) describe() Description {
	if d.Validate() != nil {
		return Description{}
	}
	return nested[T]{d.Current()}.describe()
}

func (d Dynamic[T]) walk(l leaf, visit func(leaf)) {
	if p := d.Current(); p.built() {
		p.walk(l.inForeign(), visit)
	}
}

// soleDynamic lets a pipeline whose only strategy is a Dynamic run the layers in force as its own,
// which saves it from joining them at each execution.
type soleDynamic[T any] struct {
	Dynamic[T]
	latest atomic.Pointer[splice[T]]
}

// splice is a pipeline with the layers of inner in place of the Dynamic.
type splice[T any] struct{ inner, whole *Pipeline[T] }

// soleDynamicOf returns nil unless strategies is one Dynamic.
func soleDynamicOf[T any](strategies []Strategy[T]) *soleDynamic[T] {
	if len(strategies) == 1 {
		if d, ok := strategies[0].(Dynamic[T]); ok {
			return &soleDynamic[T]{Dynamic: d}
		}
	}
	return nil
}

// inForce returns the pipeline whose layers an execution of p runs if it starts now.
func (p *Pipeline[T]) inForce() *Pipeline[T] {
	if p.dynamic == nil {
		return p
	}
	return p.dynamic.splicedInto(p)
}

func (d *soleDynamic[T]) splicedInto(p *Pipeline[T]) *Pipeline[T] {
	inner := d.Current()
	if s := d.latest.Load(); s != nil && s.inner == inner {
		return s.whole
	}
	if !inner.built() {
		return p // Its Dynamic returns the error.
	}
	whole := link(p.configs[0].settings, []Strategy[T]{inner.AsStrategy()}, p.layers[0].discard)
	if d.Values != nil {
		whole.values = d.Values(context.Background())
	}
	d.latest.Store(&splice[T]{inner: inner, whole: whole})
	return whole
}
