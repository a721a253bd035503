package pipeline

import (
	"reflect"
	"strings"

	"github.com/holdfast/holdfast/outcome"
)

// AsStrategy returns p as one layer for another pipeline. It joins the outer
// execution, sharing its properties, and inherits the discard function, the
// meaning of results and the [Options] that it does not set. It reports PipelineExecuting and
// PipelineExecuted only if it has listeners of its own. Its settings cover only its own layers.
func (p *Pipeline[T]) AsStrategy() Strategy[T] {
	if !p.built() {
		return nil
	}
	return nested[T]{p}
}

const nestedKind = "pipeline"

type nested[T any] struct{ p *Pipeline[T] }

func (n nested[T]) describe() Description {
	var names []string
	for _, d := range n.p.Describe() {
		names = append(names, d.Name)
	}
	return Description{Name: n.p.configs[0].Name, Kind: nestedKind, Summary: strings.Join(names, " > ")}
}

// Execute joins at run time. New splices in the layers instead where it can.
func (n nested[T]) Execute(ctx Context, next Next[T]) outcome.Outcome[T] {
	if next.run == nil {
		return outcome.Outcome[T]{Err: errZeroNext}
	}
	j := &joined[T]{next: next}
	j.scope = scope{configs: n.p.configs, inherited: ctx.settings()}
	j.scope.join(&next.run.frame)
	j.scope.beginAt(ctx)
	j.run.scope, j.run.tail = &j.scope, j
	ctx.frame, ctx.at = &j.run.frame, ctx.at.withLayer(0)
	inner := Next[T]{layer: &n.p.layers[0], run: &j.run}
	if n.p.reports() {
		return n.p.observe(ctx, inner)
	}
	return inner.Call(ctx)
}

// joined is a nested pipeline's part in an outer execution.
type joined[T any] struct {
	run   run[T]
	scope scope
	next  Next[T]
}

func (j *joined[T]) call(ctx Context) outcome.Outcome[T] { return j.next.Call(ctx) }
func (j *joined[T]) discard(v T) bool                    { return j.next.Discard(outcome.Outcome[T]{Value: v}) }
func (j *joined[T]) resultType() reflect.Type            { return j.next.ResultType() }
