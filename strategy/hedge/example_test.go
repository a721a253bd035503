package hedge_test

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
)

func Example() {
	opts := hedge.Defaults[string]()
	opts.Delay = 10 * time.Millisecond
	opts.OnHedging = func(h hedge.Hedging) { fmt.Println("no answer in", h.Delay) }
	p := pipeline.Must(pipeline.New(pipeline.Options{}, hedge.New(opts)))

	replicas := []string{"east", "west"}
	fmt.Println(p.Execute(context.Background(), func(ctx context.Context) (string, error) {
		replica := replicas[pipeline.Attempt(ctx)]
		if replica == "east" { // stuck until it loses
			<-ctx.Done()
			return "", ctx.Err()
		}
		return "from " + replica, nil
	}))
	// Output:
	// no answer in 10ms
	// from west <nil>
}

// Of the attempts that reach a write, only the first goes on.
func Example_unsafeCall() {
	opts := hedge.Defaults[string]()
	opts.Delay = 0
	p := pipeline.Must(pipeline.New(pipeline.Options{}, hedge.New(opts)))

	pay := func(context.Context) (string, error) {
		fmt.Println("paying")
		return "paid", nil
	}
	fmt.Println(p.Execute(context.Background(), func(ctx context.Context) (string, error) {
		pipeline.SetRepeatable(ctx, false)
		if err := ctx.Err(); err != nil { // A hedge may have got here first.
			return "", err
		}
		return pay(ctx)
	}))
	// Output:
	// paying
	// paid <nil>
}
