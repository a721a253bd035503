package scenarios

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	failsafepriority "github.com/failsafe-go/failsafe-go/priority"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	gcl "github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// serverLimiters are the columns of the table of servers. Each is told the priority and the
// tenant of a request, if it can use them, and has no other setting.
func serverLimiters() []contender {
	return []contender{
		{"Holdfast", holdfastMiddleware},
		{"No limiter", simulate.Bare},
		{"failsafe-go", failsafePrioritized},
		{"go-concurrency-limits", vegas},
	}
}

func newAdaptive() *limiter.Adaptive {
	opts := limiter.AdaptiveDefaults()
	opts.Tenant = simulate.Tenant
	return limiter.NewAdaptive(opts)
}

// holdfastLimiter is the adaptive limit with no adapter.
func holdfastLimiter(s simulate.Setup) (simulate.ExecuteFunc, error) {
	return through(s, limiter.New(limiter.Options[any]{Limiter: newAdaptive()}))
}

// failsafePrioritized has a prioritizer and a usage tracker. A request calibrates them once a
// second, since nobody could end the goroutine that would otherwise do that.
func failsafePrioritized(simulate.Setup) (simulate.ExecuteFunc, error) {
	prioritizer := adaptivelimiter.NewPrioritizerBuilder().WithUsageTracker(failsafepriority.NewUsageTracker(5*second, 1024)).Build()
	l := adaptivelimiter.NewBuilder[any]().BuildPrioritized(prioritizer)
	var calibrated atomic.Int64
	return func(ctx context.Context, op func(context.Context) error) error {
		if now := time.Now().Unix(); calibrated.Swap(now) != now {
			prioritizer.Calibrate()
		}
		level := failsafepriority.Medium + failsafepriority.Priority(priority.Of(ctx))
		permit, err := l.AcquirePermit(failsafepriority.ContextWithUser(level.AddTo(ctx), simulate.Tenant(ctx)))
		if err != nil {
			return err
		}
		defer permit.Record()
		return op(ctx)
	}, nil
}

// vegas is the default limiter of go-concurrency-limits, used as its gRPC interceptor uses it.
func vegas(simulate.Setup) (simulate.ExecuteFunc, error) {
	l, err := gcl.NewDefaultLimiterWithDefaults("", strategy.NewSimpleStrategy(1), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	return func(ctx context.Context, op func(context.Context) error) error {
		listener, ok := l.Acquire(ctx)
		if !ok {
			return errors.New("limit exceeded")
		}
		if err := op(ctx); err != nil {
			listener.OnDropped()
			return err
		}
		listener.OnSuccess()
		return nil
	}, err
}
