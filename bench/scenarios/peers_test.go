package scenarios

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/holdfast/holdfast/simulate"
)

// The peers draw their jitter from the global generator, so they ignore the world's Randomizer.
const (
	peerRetries = 3
	peerDelay   = 100 * ms
	peerJitter  = 0.25
)

// attemptTimeout is the limit that a bare call has.
func attemptTimeout(s simulate.Setup) time.Duration { return cmp.Or(s.AttemptTimeout, 10*second) }

func plainRetry(s simulate.Setup) (simulate.ExecuteFunc, error) {
	once, err := simulate.Bare(s)
	return func(ctx context.Context, op func(context.Context) error) error {
		delays := backoff.NewExponentialBackOff()
		delays.InitialInterval, delays.Multiplier, delays.RandomizationFactor = peerDelay, 2, peerJitter
		_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, once(ctx, op) },
			backoff.WithBackOff(delays), backoff.WithMaxTries(1+peerRetries))
		return err
	}, err
}

func failsafeRatioBreaker(s simulate.Setup) (simulate.ExecuteFunc, error) {
	breaker := circuitbreaker.NewBuilder[any]().
		WithFailureRateThreshold(0.1, 100, 30*second).WithDelay(5 * second).WithSuccessThreshold(1)
	return throughFailsafe(failsafeRetry().Build(), breaker.Build(), timeout.New[any](attemptTimeout(s))), nil
}

func failsafeBudgetBreaker(s simulate.Setup) (simulate.ExecuteFunc, error) {
	retry := failsafeRetry().WithBudget(budget.New())
	return throughFailsafe(retry.Build(), failsafeStreakBreaker().Build(), timeout.New[any](attemptTimeout(s))), nil
}

func failsafeAdaptive(s simulate.Setup) (simulate.ExecuteFunc, error) {
	return throughFailsafe(failsafeRetry().Build(), adaptivelimiter.NewWithDefaults[any](), timeout.New[any](attemptTimeout(s))), nil
}

// failsafeAll has the parts of the standard stack in its order. Like that stack, it
// neither retries the limiter's rejections nor counts them as failures.
func failsafeAll(s simulate.Setup) (simulate.ExecuteFunc, error) {
	retry := failsafeRetry().WithBudget(budget.New()).AbortOnErrors(adaptivelimiter.ErrExceeded)
	breaker := failsafeStreakBreaker().HandleIf(func(_ any, err error) bool {
		return err != nil && !errors.Is(err, adaptivelimiter.ErrExceeded)
	})
	// From the default of 20, the limit is still below the Stall's 80 calls in flight when the freeze begins.
	limiter := adaptivelimiter.NewBuilder[any]().WithLimits(1, 200, 100)
	return throughFailsafe(retry.Build(), breaker.Build(), limiter.Build(), timeout.New[any](attemptTimeout(s))), nil
}

func failsafeStreakBreaker() circuitbreaker.Builder[any] {
	return circuitbreaker.NewBuilder[any]().WithFailureThreshold(20).WithDelay(second).WithSuccessThreshold(1)
}

// failsafeRetry does not retry an open circuit, which would delay recovery from a stall.
func failsafeRetry() retrypolicy.Builder[any] {
	return retrypolicy.NewBuilder[any]().
		WithMaxRetries(peerRetries).WithBackoff(peerDelay, time.Minute).WithJitterFactor(peerJitter).
		AbortOnErrors(circuitbreaker.ErrOpen)
}

func failsafeHedge(simulate.Setup) (simulate.ExecuteFunc, error) {
	return throughFailsafe(failsafeHedges().Build()), nil
}

func failsafeBudgetHedge(simulate.Setup) (simulate.ExecuteFunc, error) {
	return throughFailsafe(failsafeHedges().WithBudget(budget.New()).Build()), nil
}

func failsafeHedges() hedgepolicy.Builder[any] {
	return hedgepolicy.NewBuilderWithDelay[any](11 * ms).WithMaxHedges(2)
}

// throughFailsafe takes its policies from the outside in.
func throughFailsafe(policies ...failsafe.Policy[any]) simulate.ExecuteFunc {
	executor := failsafe.With(policies...)
	return func(ctx context.Context, op func(context.Context) error) error {
		return executor.WithContext(ctx).RunWithExecution(func(e failsafe.Execution[any]) error { return op(e.Context()) })
	}
}
