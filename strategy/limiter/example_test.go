package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func Example() {
	opts := limiter.ConcurrencyDefaults()
	opts.Limit = 1
	p := pipeline.Must(pipeline.New(pipeline.Options{},
		limiter.New(limiter.Options[any]{Limiter: limiter.NewConcurrency(opts)})))

	err := pipeline.Run(context.Background(), p, func(ctx context.Context) error {
		// This call holds the only permit, so a second one is refused.
		return pipeline.Run(ctx, p, func(context.Context) error { return nil })
	})
	fmt.Println(err, errors.Is(err, outcome.ErrRejected))
	// Output: too many calls in flight true
}

func ExampleNewRate() {
	opts := limiter.RateDefaults()
	opts.Limit, opts.Period = 2, time.Minute
	p := pipeline.Must(pipeline.New(pipeline.Options{},
		limiter.New(limiter.Options[any]{Limiter: limiter.NewRate(opts)})))

	for range 3 {
		err := pipeline.Run(context.Background(), p, func(context.Context) error { return nil })
		hint, _ := outcome.RetryAfter(err)
		fmt.Println(err, hint.Round(10*time.Second))
	}
	// Output:
	// <nil> 0s
	// <nil> 0s
	// rate limit reached 30s
}

func ExampleNewAdaptive() {
	adaptive := limiter.NewAdaptive(limiter.AdaptiveDefaults())
	p := pipeline.Must(pipeline.New(pipeline.Options{},
		limiter.New(limiter.Options[any]{Limiter: adaptive}),
		timeout.New(timeout.Options[any]{Timeout: 10 * time.Millisecond})))

	fmt.Println(adaptive.Gauges()[0].Value) // the limit
	for range 50 {
		_ = pipeline.Run(context.Background(), p, func(context.Context) error { return nil })
	}
	for range 50 {
		_ = pipeline.Run(context.Background(), p, func(ctx context.Context) error {
			<-ctx.Done() // the dependency has stalled
			return ctx.Err()
		})
	}
	fmt.Println(adaptive.Gauges()[0].Value)
	// Output:
	// 100000
	// 1
}

func Example_perKey() {
	tenant := pipeline.NewKey[string]("tenant")
	opts := limiter.RateDefaults()
	opts.Limit, opts.Period = 1, time.Hour
	opts.Key = func(ctx context.Context) string {
		name, _ := tenant.Get(ctx)
		return name
	}
	p := pipeline.Must(pipeline.New(pipeline.Options{},
		limiter.New(limiter.Options[any]{Limiter: limiter.NewRate(opts)})))

	for _, name := range []string{"red", "red", "blue"} {
		ctx := tenant.With(context.Background(), name)
		fmt.Println(name, pipeline.Run(ctx, p, func(context.Context) error { return nil }))
	}
	// Output:
	// red <nil>
	// red rate limit reached
	// blue <nil>
}

func Example_tenants() {
	tenant := pipeline.NewKey[string]("tenant")
	opts := limiter.AdaptiveDefaults()
	opts.Tenant = func(ctx context.Context) string {
		name, _ := tenant.Get(ctx)
		return name
	}
	p := pipeline.Must(pipeline.New(pipeline.Options{},
		limiter.New(limiter.Options[any]{Limiter: limiter.NewAdaptive(opts)})))

	// In an overload this call goes after those of a higher priority, and takes turns with other tenants.
	ctx := priority.With(tenant.With(context.Background(), "red"), priority.Low)
	fmt.Println(pipeline.Run(ctx, p, func(context.Context) error { return nil }))
	// Output: <nil>
}

// slots is a limiter on a channel.
type slots chan struct{}

func (s slots) Acquire(pipeline.Context) (limiter.Permit, error) {
	select {
	case s <- struct{}{}:
		return limiter.NewPermit(func(limiter.Result) { <-s }), nil
	default:
		return limiter.Permit{}, limiter.ErrAtCapacity
	}
}

func ExampleNewPermit() {
	s := make(slots, 4)
	p := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[int]{Limiter: s})))

	during, err := p.Execute(context.Background(), func(context.Context) (int, error) { return len(s), nil })
	fmt.Println(during, len(s), err)
	// Output: 1 0 <nil>
}
