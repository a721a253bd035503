package pipeline_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

type cursor struct{ lease pipeline.Lease }

func (c *cursor) Close() { c.lease.Release() }

func openCursor(context.Context) (*cursor, error) { return new(cursor), nil }

func ExamplePipeline_WithLease() {
	ctx := context.Background()
	oneAtATime := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})
	p := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[*cursor]{Limiter: oneAtATime})))

	p = p.WithDiscard((*cursor).Close).WithLease(func(c *cursor) *pipeline.Lease { return &c.lease })
	first, err := p.Execute(ctx, openCursor)
	if err != nil {
		panic(err)
	}
	_, err = p.Execute(ctx, openCursor)
	fmt.Println("refused while the first is open:", errors.Is(err, outcome.ErrRejected))

	first.Close()
	_, err = p.Execute(ctx, openCursor)
	fmt.Println("after it is closed:", err)
	// Output:
	// refused while the first is open: true
	// after it is closed: <nil>
}
