package pipeline

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/outcome"
)

// KindOf says how a call that was made with ctx ended. Every strategy that judges
// the dependency goes by it. The first of these that applies decides:
//
//   - A call that never reached the dependency is [outcome.KindRejected].
//   - Once ctx is cancelled, any outcome is [outcome.KindCanceled].
//   - Once the deadline of ctx has passed, any error is [outcome.KindTimedOut].
//   - An error that states its kind has that kind; see [outcome.KindOf].
//   - The pipeline's classifier is asked; see [Pipeline.WithClassifier].
//   - A success is [outcome.KindAnswered], and an error [outcome.KindFailed].
func KindOf[T any](ctx Context, o outcome.Outcome[T]) outcome.Kind {
	kind := classify(ctx, o)
	if d, ok := ctx.Context.(*lazyDeadline); ok && o.Err == nil && d.onlyTimeCanEnd() {
		return kind // A deadline does not change the kind of a success, so the clock need not be read.
	}
	done := ctx.Err()
	switch {
	case kind == outcome.KindRejected:
		return kind
	case done != nil && !errors.Is(done, context.DeadlineExceeded):
		return outcome.KindCanceled
	case done != nil && o.Err != nil:
		return outcome.KindTimedOut
	}
	return kind
}

// WithClassifier returns a copy of p in which kindOf says how a call ended, when
// it ended in a result or in an error that is only known to be a failure. That is
// how a 503 response can count as [outcome.KindOverloaded].
//
// If kindOf returns false, the outcome keeps its kind. A classifier that p already
// has is asked first. The copy shares the strategies' state with p. KindOf may be
// called concurrently, and several times for one outcome.
func (p *Pipeline[T]) WithClassifier(kindOf func(outcome.Outcome[T]) (outcome.Kind, bool)) *Pipeline[T] {
	if !p.built() || kindOf == nil {
		return p
	}
	s := p.configs[0].settings
	if s.classifier == nil {
		s.classifier = classifierFunc[T](kindOf)
	} else {
		first := s.classifier.(classifierFunc[T])
		s.classifier = classifierFunc[T](func(o outcome.Outcome[T]) (outcome.Kind, bool) {
			if kind, ok := first(o); ok {
				return kind, true
			}
			return kindOf(o)
		})
	}
	return p.relink(s, p.layers[0].discard)
}

// classifier is a classifierFunc of any result type. A layer may have another
// type than the pipeline that set it, through [Adapt].
type classifier interface {
	classifyAny(outcome.Outcome[any]) (outcome.Kind, bool)
}

type classifierFunc[T any] func(outcome.Outcome[T]) (outcome.Kind, bool)

func (f classifierFunc[T]) classifyAny(o outcome.Outcome[any]) (outcome.Kind, bool) {
	if v, ok := o.Value.(T); ok || o.Err != nil {
		return f(outcome.Of(v, o.Err))
	}
	return 0, false
}

// classify returns the kind of an outcome, whatever has become of its context.
func classify[T any](ctx Context, o outcome.Outcome[T]) outcome.Kind {
	stated, c := outcome.KindOf(o.Err), ctx.classifier()
	if c == nil || o.Err != nil && stated != outcome.KindFailed {
		return stated
	}
	var (
		kind outcome.Kind
		ok   bool
	)
	if typed, same := c.(classifierFunc[T]); same {
		kind, ok = typed(o)
	} else {
		kind, ok = c.classifyAny(widen(o))
	}
	if !ok {
		return stated
	}
	return kind
}

func (c Context) classifier() classifier {
	if c.frame == nil {
		return nil
	}
	if own := c.config().classifier; own != nil {
		return own
	}
	return c.frame.inherited.classifier
}
