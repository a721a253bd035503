// Package waiter polls until something reaches a wanted state, in the manner of
// Smithy waiters.
//
// [Wait] is the short form: a function says after each poll whether to go on.
// [New] makes a strategy in which typed acceptors judge each result, and which
// layers with others: a retry inside it gives each poll its own retries.
//
//	opts := waiter.Defaults[Job]()
//	opts.MaxWait = 10 * time.Minute
//	opts.Acceptors = []waiter.Acceptor[Job]{
//		{State: waiter.Success, Matcher: predicate.Results(func(j Job) bool { return j.Done })},
//		{State: waiter.Failure, Matcher: predicate.Failures[Job]()}, // or errors are polled again
//	}
//	p, err := pipeline.New(pipeline.Options{}, waiter.New(opts))
//	...
//	job, err := p.Execute(ctx, getJob)
//
// A wait is always bounded. It ends in success, a [*FailedError], a
// [*MaxAttemptsExceededError], a [*MaxWaitExceededError] or, when the caller's
// context is done, an [*outcome.CanceledError].
//
// Each poll is reported as ExecutionAttempt, and each sleep as OnRetry. If MaxWait
// passes between two polls, that is reported as OnTimeout.
package waiter

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

const kind = "waiter"

// New returns a waiter strategy. [pipeline.New] reports invalid options.
//
// A success acceptor that matches an error, as when waiting for a deletion,
// gives the zero value and a nil error. A wait that ends in an error returns
// the last successful output beside it, unless a discard function took that.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	opts.Acceptors = slices.Clone(opts.Acceptors)
	return &strategy[T]{Options: opts, invalid: opts.Validate()}
}

type strategy[T any] struct {
	Options[T]
	// invalid stops a wait that may have no bound, when a wrapper has hidden
	// Validate from [pipeline.New].
	invalid error
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	if s.invalid != nil {
		return outcome.Outcome[T]{Err: fmt.Errorf("waiter.New: %w", s.invalid)}
	}
	if err := loop.NotStarted(ctx, nil); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	x := execution[T]{opts: &s.Options, caller: ctx, bounded: ctx}
	x.Next, x.Strategy = next, kind
	x.schedule = schedule{maxWait: s.MaxWait, minDelay: s.MinDelay, maxDelay: s.MaxDelay, jitter: s.UseJitter}
	defer x.Discard(next)
	if s.MaxWait > 0 {
		bounded, cancel := ctx.WithTimeout(s.MaxWait, &outcome.TimeoutError{Limit: s.MaxWait})
		defer cancel()
		x.bounded = bounded
	}
	switch err := x.run(); {
	case err != nil:
		// Outer layers discard no value that comes with an error, so it must be done here.
		x.release()
		return outcome.Of(x.output, x.explained.addTo(err))
	case x.Err != nil:
		return outcome.Outcome[T]{}
	}
	return x.Take()
}
