package speed

import (
	"context"
	"testing"
	"time"

	eapache "github.com/eapache/go-resiliency/breaker"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	failsafetimeout "github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
)

// The ratio breakers open when a tenth of at least 100 calls in 30 seconds fail.
func holdfastRatio() pipeline.Strategy[int] { return breaker.New(breaker.Defaults[int]()) }

func failsafeRatio() failsafe.Policy[int] {
	return circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.1, 100, 30*time.Second).Build()
}

func sony(settings gobreaker.Settings) library {
	circuit := gobreaker.NewCircuitBreaker[int](settings)
	return library{"gobreaker", func(ctx context.Context, op operation) (int, error) {
		return circuit.Execute(func() (int, error) { return op(ctx) })
	}}
}

func sonyRatio() gobreaker.Settings {
	return gobreaker.Settings{
		Interval: 30 * time.Second, BucketPeriod: 3 * time.Second,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.Requests >= 100 && c.TotalFailures*10 >= c.Requests },
	}
}

func BenchmarkBreakerRatio(b *testing.B) {
	compare(b, succeeds, holdfast(holdfastRatio()), failsafeGo(failsafeRatio()), sony(sonyRatio()))
}

// BenchmarkBreakerConsecutive opens on six failures in a row, gobreaker's default.
func BenchmarkBreakerConsecutive(b *testing.B) {
	circuit := eapache.New(6, 1, time.Minute)
	compare(b, succeeds,
		holdfast(breaker.New(breaker.Options[int]{ConsecutiveFailures: 6, BreakDuration: time.Minute})),
		failsafeGo(circuitbreaker.NewBuilder[int]().WithFailureThreshold(6).Build()),
		sony(gobreaker.Settings{}),
		library{"eapache", func(ctx context.Context, op operation) (n int, err error) {
			err = circuit.Run(func() (err error) {
				n, err = op(ctx)
				return err
			})
			return n, err
		}})
}

// BenchmarkStack is timeout, retry, breaker, timeout.
func BenchmarkStack(b *testing.B) {
	const total, attempt = time.Minute, 10 * time.Second
	limit := func(d time.Duration) pipeline.Strategy[int] { return timeout.New(timeout.Options[int]{Timeout: d}) }
	executor := failsafe.With(failsafetimeout.New[int](total), failsafeRetry(0), failsafeRatio(), failsafetimeout.New[int](attempt))
	compare(b, callsDone,
		holdfast(limit(total), holdfastRetry(0), holdfastRatio(), limit(attempt)),
		library{"failsafe", func(ctx context.Context, op operation) (int, error) {
			return executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[int]) (int, error) { return op(e.Context()) })
		}})
}

// BenchmarkStandard is the standard stack, beside failsafe-go with the same five parts. One bare
// context.WithTimeout shows the least that any stack with a timeout can cost.
func BenchmarkStandard(b *testing.B) {
	executor := failsafe.With(failsafetimeout.New[int](30*time.Second), failsafeRetry(0),
		circuitbreaker.NewBuilder[int]().WithFailureThreshold(20).Build(), adaptivelimiter.NewWithDefaults[int](),
		failsafetimeout.New[int](10*time.Second))
	compare(b, callsDone,
		holdfast(standard.New(standard.Defaults[int]())),
		library{"context", func(ctx context.Context, op operation) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			return op(ctx)
		}},
		library{"failsafe", func(ctx context.Context, op operation) (int, error) {
			return executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[int]) (int, error) { return op(e.Context()) })
		}})
}
