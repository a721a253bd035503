package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
)

func Example() {
	ctx := context.Background()

	opts := retry.Defaults[string]()
	opts.Delay = time.Millisecond
	p, err := pipeline.New(pipeline.Options{Name: "greeter"}, retry.New(opts))
	if err != nil {
		fmt.Println(err)
		return
	}

	greeting, err := p.Execute(ctx, func(ctx context.Context) (string, error) {
		if pipeline.Attempt(ctx) < 2 {
			return "", errors.New("unavailable")
		}
		return "hello", nil
	})
	fmt.Println(greeting, err)
	// Output: hello <nil>
}

func ExamplePipeline_AsStrategy() {
	shared := pipeline.Must(pipeline.New(pipeline.Options{Name: "shared"}, retry.New(retry.Defaults[int]())))
	p := pipeline.Must(pipeline.New(pipeline.Options{Name: "orders"},
		pipeline.Named("outer", retry.New(retry.Defaults[int]())),
		shared.AsStrategy(),
	))
	for _, layer := range p.Describe() {
		fmt.Println(layer.Name, layer.Kind)
	}
	// Output:
	// outer retry
	// shared pipeline
}

func ExampleDo() {
	ctx := context.Background()

	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Defaults[any]())))
	count, err := pipeline.Do(ctx, p, func(context.Context) (int, error) { return 42, nil })
	fmt.Println(count, err)
	fmt.Println(pipeline.Run(ctx, p, func(context.Context) error { return nil }))
	// Output:
	// 42 <nil>
	// <nil>
}

func ExampleAdapt() {
	shared := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Defaults[any]())))
	typed := pipeline.Must(pipeline.New(pipeline.Options{}, pipeline.Adapt[string](shared.AsStrategy())))
	fmt.Println(typed.Execute(context.Background(), func(context.Context) (string, error) { return "hello", nil }))
	// Output: hello <nil>
}

func ExamplePipeline_WithDiscard() {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Options[int]{
		MaxRetryAttempts: 3,
		ShouldHandle:     predicate.Results(func(status int) bool { return status >= 500 }),
	})))
	p = p.WithDiscard(func(status int) { fmt.Println("discarded", status) })

	fmt.Println(p.Execute(context.Background(), func(ctx context.Context) (int, error) {
		return []int{503, 200}[pipeline.Attempt(ctx)], nil
	}))
	// Output:
	// discarded 503
	// 200 <nil>
}

func ExampleOutlive() {
	ctx := context.Background()
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Defaults[*feed]())))

	p = p.WithDiscard((*feed).Close)
	f, err := p.Execute(ctx, func(ctx context.Context) (*feed, error) {
		return pipeline.Outlive(ctx, func(ctx context.Context, release context.CancelFunc) (*feed, error) {
			return &feed{ctx: ctx, release: release}, nil // Close calls release
		})
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(f.ctx.Err())
	f.Close()
	fmt.Println(f.ctx.Err())
	// Output:
	// <nil>
	// context canceled
}

type feed struct {
	ctx     context.Context
	release context.CancelFunc
}

func (f *feed) Close() { f.release() }

func ExampleKey() {
	ctx := context.Background()
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Options[string]{MaxRetryAttempts: 1})))

	region := pipeline.NewKey[string]("region")
	fmt.Println(p.Execute(region.With(ctx, "eu"), func(ctx context.Context) (string, error) {
		name, _ := region.Get(ctx)
		if name == "eu" {
			region.Set(ctx, "us") // for the next attempt
			return "", errors.New("unavailable")
		}
		return "served from " + name, nil
	}))
	// Output: served from us <nil>
}

func ExampleWithDrain() {
	ctx, drain := pipeline.WithDrain(context.Background())
	defer drain()
	err := retry.Do(ctx, func(context.Context) error {
		drain() // A signal handler would call this.
		return errors.New("unavailable")
	})
	fmt.Println(errors.Is(err, outcome.ErrDrained))
	fmt.Println(err)
	// Output:
	// true
	// draining, so no new attempt starts (last failure: unavailable)
}
