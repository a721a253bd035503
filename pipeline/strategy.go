package pipeline

import (
	"cmp"
	"errors"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/outcome"
)

// Strategy is one layer of a pipeline. It must be safe for concurrent use, so
// it keeps the counters of one execution in local variables. It must also:
//
//   - test [Context.Err] before a second call or a fallback, and
//     [Context.MayRetry] before a second call;
//   - ask [KindOf] whether an outcome was the dependency's fault;
//   - return a success that it does not handle, even if ctx is done by then;
//   - keep the last failure in its own errors, with %w or [outcome.Canceled];
//   - give each outcome that it does not return to [Next.Discard], once;
//   - wait with [Context.Sleep], and set deadlines with [Context.WithTimeout];
//   - leave no goroutine, timer or permit behind, and let panics through.
//
// Test a strategy of your own with pipelinetest.Check, and name it with [Named].
type Strategy[T any] interface {
	Execute(ctx Context, next Next[T]) outcome.Outcome[T]
}

// StrategyFunc makes a [Strategy] of a function.
type StrategyFunc[T any] func(ctx Context, next Next[T]) outcome.Outcome[T]

// Execute calls f.
func (f StrategyFunc[T]) Execute(ctx Context, next Next[T]) outcome.Outcome[T] {
	return f(ctx, next)
}

// Validator is implemented by a strategy that can be invalid. [New] calls it.
// Return several problems with [errors.Join].
type Validator interface{ Validate() error }

// Describer is the short form of [inspect.Inspector], for a strategy that has only a name and a kind
// to tell. A strategy that is neither is of the kind "custom".
type Describer interface{ Describe() Description }

// Description tells what a layer is.
type Description struct {
	// Name identifies the layer in errors and events. An unnamed layer goes by
	// its kind.
	Name string
	// Kind is the sort of strategy, such as "retry".
	Kind string
	// Summary gives the settings in one line, for people to read.
	Summary string
}

// Named returns s under another name.
func Named[T any](name string, s Strategy[T]) Strategy[T] {
	return Described(Description{Name: name}, s)
}

// Described returns s with those fields of its description replaced that d sets. Leave the kind of a
// retry alone, since the retry alerts select by it. The layers of a nested pipeline keep their own
// names and kinds in events.
func Described[T any](d Description, s Strategy[T]) Strategy[T] {
	if check.IsNil(s) {
		return nil
	}
	return described[T]{Strategy: s, as: d}
}

type described[T any] struct {
	Strategy[T]
	as Description
}

func (d described[T]) Validate() error { return validate(d.Strategy) }

func (d described[T]) describe() Description {
	own := describe(d.Strategy)
	return Description{
		Name: cmp.Or(d.as.Name, own.Name), Kind: cmp.Or(d.as.Kind, own.Kind), Summary: cmp.Or(d.as.Summary, own.Summary),
	}
}

// Inspect returns what s tells of itself, by whichever method. A strategy that wraps s returns that
// from its own Inspect. Of a nested pipeline it gives only the name, the kind and the summary.
func Inspect[T any](s Strategy[T]) inspect.Details {
	var leaves []leaf
	if !check.IsNil(s) {
		walk(leaf{strategy: s}, func(l leaf) { leaves = append(leaves, l) })
	}
	var d inspect.Details
	as := describe(s)
	if len(leaves) == 1 && as.Kind != nestedKind {
		d = gauges.Details(leaves[0].strategy, as.Kind)
	}
	d.Name, d.Kind, d.Summary = as.Name, as.Kind, as.Summary
	return d
}

// describe leaves the name empty unless it is explicit.
func describe(strategy any) (d Description) {
	if check.IsNil(strategy) {
		strategy = nil
	}
	switch s := strategy.(type) {
	case wrapper:
		d = s.describe()
	case Describer:
		d = s.Describe()
	case inspect.Inspector:
		own := s.Inspect()
		d = Description{Name: own.Name, Kind: own.Kind, Summary: own.Summary}
	}
	d.Kind = cmp.Or(d.Kind, "custom")
	return d
}

func validate[T any](s Strategy[T]) error {
	if check.IsNil(s) {
		return errors.New("is nil")
	}
	if v, ok := s.(Validator); ok {
		return v.Validate()
	}
	return nil
}
