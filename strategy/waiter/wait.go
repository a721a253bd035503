package waiter

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// Step is the verdict of one poll of [Wait]. The zero Step is [Continue].
type Step struct {
	state State // 0 to continue
	err   error
}

// Settled ends the wait in success.
func Settled() Step { return Step{state: Success} }

// Continue sleeps and polls again.
func Continue() Step { return Step{} }

// FailedNow ends the wait with a [*FailedError] that wraps err.
func FailedNow(err error) Step { return Step{state: Failure, err: err} }

// Wait calls step, with the attempt number from 1, until it settles or fails,
// at most maxAttempts times. The delay between calls starts at minDelay and
// doubles; none is longer than maxDelay, and none follows the last call.
//
// It returns nil, a [*FailedError], a [*MaxAttemptsExceededError] or, if ctx is
// done, an [*outcome.CanceledError]. Inside an operation it uses that pipeline's
// clock and listeners.
//
// If maxAttempts is 0, it makes no call and returns a [*MaxAttemptsExceededError].
func Wait(ctx context.Context, step func(ctx context.Context, attempt int) Step,
	maxAttempts int, minDelay, maxDelay time.Duration,
) error {
	var p check.Problems
	if ctx == nil {
		p.Addf("ctx", "is nil")
	}
	if step == nil {
		p.Addf("step", "is nil")
	}
	p.AtLeast("maxAttempts", maxAttempts, 0)
	p.NotNegative("minDelay", minDelay)
	p.NotNegative("maxDelay", maxDelay)
	if err := p.Err(); err != nil {
		return fmt.Errorf("waiter.Wait: %w", err)
	}
	if maxAttempts == 0 {
		return &MaxAttemptsExceededError{}
	}
	in := func(state State) Acceptor[any] {
		return Acceptor[any]{state, func(a predicate.Arguments[any]) bool {
			verdict, _ := a.Outcome.Value.(Step)
			return verdict.state == state
		}}
	}
	s := strategy[any]{Options: Options[any]{
		Acceptors: []Acceptor[any]{in(Success), in(Failure)}, MaxAttempts: maxAttempts, MinDelay: minDelay, MaxDelay: maxDelay,
	}}
	_, err := pipeline.DoWith(ctx, &s, func(ctx context.Context) (Step, error) {
		verdict := step(ctx, pipeline.Attempt(ctx)+1)
		return verdict, verdict.err
	})
	return err
}
