package balancer_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/standard"
)

func getUser(_ context.Context, region string) (string, error) {
	if region == "eu" {
		return "", errors.New("unavailable")
	}
	return "ann, from " + region, nil
}

func Example() {
	ctx := context.Background()

	opts := standard.Defaults[string]()
	opts.Pool = balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "eu"}, {Name: "us", Tier: 1}}})
	p := pipeline.Must(pipeline.New(pipeline.Options{Name: "users"}, standard.New(opts)))

	user, err := p.Execute(ctx, func(ctx context.Context) (string, error) {
		return getUser(ctx, balancer.Chosen(ctx))
	})
	fmt.Println(user, err)
	// Output: ann, from us <nil>
}

func ExampleNew() {
	pool := balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "eu"}, {Name: "us"}}})

	hedges := hedge.Defaults[string]()
	hedges.Quantile = 0.95
	p := pipeline.Must(pipeline.New(pipeline.Options{}, hedge.New(hedges), balancer.New(balancer.Options[string]{Pool: pool})))

	fmt.Println(p.Execute(context.Background(), func(ctx context.Context) (string, error) {
		return getUser(ctx, balancer.Chosen(ctx))
	}))
	// Output: ann, from us <nil>
}
