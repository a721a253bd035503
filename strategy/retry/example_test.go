package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
)

func Example() {
	opts := retry.Defaults[string]()
	opts.Backoff, opts.Delay = retry.Exponential, time.Millisecond
	opts.OnRetry = func(r retry.Retrying[string]) { fmt.Println(r.Outcome.Err, "- retrying in", r.Delay) }
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(opts)))

	fmt.Println(p.Execute(context.Background(), func(ctx context.Context) (string, error) {
		if pipeline.Attempt(ctx) < 2 {
			return "", errors.New("unavailable")
		}
		return "done", nil
	}))
	// Output:
	// unavailable - retrying in 1ms
	// unavailable - retrying in 2ms
	// done <nil>
}

func Example_results() {
	opts := retry.Defaults[int]()
	opts.Delay = time.Millisecond
	opts.ShouldHandle = predicate.AnyOf(
		predicate.Failures[int](),
		predicate.Results(func(status int) bool { return status == 503 }),
	)
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(opts)))

	calls := 0
	status, err := p.Execute(context.Background(), func(context.Context) (int, error) {
		calls++
		return 503, nil
	})
	fmt.Println(status, err, calls)
	// Output: 503 <nil> 4
}

func ExamplePermanent() {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Defaults[string]())))

	calls := 0
	_, err := p.Execute(context.Background(), func(context.Context) (string, error) {
		calls++
		return "", retry.Permanent(fs.ErrNotExist)
	})
	fmt.Println(calls, errors.Is(err, fs.ErrNotExist))
	// Output: 1 true
}

func ExampleHintedDelay() {
	opts := retry.Defaults[string]()
	opts.DelayGenerator = retry.HintedDelay[string]
	opts.GiveUpEarly = true
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(opts)))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := p.Execute(ctx, func(context.Context) (string, error) {
		return "", outcome.WithRetryAfter(errors.New("throttled"), time.Hour)
	})
	fmt.Println(err)
	// Output: no time to retry in 1h0m0s: context deadline exceeded (last failure: throttled)
}

func Example_maxRetryAfter() {
	opts := retry.Defaults[string]()
	opts.DelayGenerator, opts.MaxRetryAfter = retry.HintedDelay[string], 30*time.Second
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(opts)))

	_, err := p.Execute(context.Background(), func(context.Context) (string, error) {
		return "", outcome.WithRetryAfter(errors.New("throttled"), time.Hour)
	})
	fmt.Println(err)
	// Output: asked to retry in 1h0m0s, but the limit is 30s (last failure: throttled)
}

func ExampleDo() {
	ctx := context.Background()
	ping := func(ctx context.Context) error {
		fmt.Println("attempt", pipeline.Attempt(ctx))
		return errors.New("unavailable")
	}
	err := retry.Do(ctx, ping, retry.WithMaxRetries(1), retry.WithBackoff(time.Millisecond, time.Second))
	fmt.Println(err)
	// Output:
	// attempt 0
	// attempt 1
	// unavailable
}

func ExampleOptions_Delays() {
	opts := retry.Options[any]{MaxRetryAttempts: 3, Backoff: retry.Exponential, Delay: time.Second, Multiplier: 1.5}
	for delay := range opts.Delays(nil) {
		fmt.Println(delay)
	}
	// Output:
	// 1s
	// 1.5s
	// 2.25s
}

func ExampleTrack() {
	ctx, gaveUp := retry.Track(context.Background())
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Options[any]{MaxRetryAttempts: 2})))

	err := pipeline.Run(ctx, p, func(context.Context) error { return errors.New("unavailable") })
	fmt.Println(err, gaveUp())
	// Output: unavailable true
}
