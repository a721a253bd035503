// Package timeout limits the time that a call may take.
//
// It sets a real deadline on the context, on the pipeline's clock, and waits for
// the call to return. A call that then fails gives an [*outcome.TimeoutError],
// which outer layers treat as an ordinary failure. A late success is kept.
package timeout

import (
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// OnTimeout is the event of a call that ran out of time. It is Error.
const OnTimeout = "OnTimeout"

// New returns a timeout strategy. [pipeline.New] reports invalid options.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	return &strategy[T]{Options: opts, cause: &outcome.TimeoutError{Limit: opts.Timeout}}
}

type strategy[T any] struct {
	Options[T]
	cause *outcome.TimeoutError // of a context that Timeout ends
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	cause := s.cause
	if s.TimeoutGenerator != nil {
		if d, ok := s.TimeoutGenerator(ctx); ok && d > 0 {
			cause = &outcome.TimeoutError{Limit: d}
		} else if s.Timeout == 0 {
			return next.Call(ctx)
		}
	}
	limited, cancel := ctx.WithTimeout(cause.Limit, cause)
	defer cancel()
	out := next.Call(limited)
	if out.Err != nil && expired(ctx, limited, cause) {
		out.Err = s.timedOut(ctx, cause.Limit, withoutExpiry(out.Err, cause))
	}
	return out
}

func (s *strategy[T]) timedOut(ctx pipeline.Context, limit time.Duration, err error) error {
	err = &outcome.TimeoutError{Limit: limit, Err: err}
	ctx.Report(telemetry.Event{Name: OnTimeout, Class: telemetry.ClassDetail, Severity: telemetry.Error, Attempt: ctx.Attempt(), Duration: limit, Err: err})
	if s.OnTimeout != nil {
		s.OnTimeout(TimedOut{Context: ctx, Timeout: limit})
	}
	return err
}
