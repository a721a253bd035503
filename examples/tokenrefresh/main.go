// Tokenrefresh shows a custom strategy: when a call is refused because its
// token has expired, refresh the token and call once more.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

func refreshToken[T any](expired func(error) bool, refresh func(context.Context) error) pipeline.Strategy[T] {
	return pipeline.StrategyFunc[T](func(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
		out := next.Call(ctx)
		if out.Err == nil || ctx.Err() != nil || !ctx.MayRetry() || !expired(out.Err) {
			return out
		}
		ctx.Report(telemetry.Event{Name: "OnTokenRefresh", Err: out.Err})
		err := refresh(ctx)
		if err != nil || ctx.Err() != nil {
			return outcome.Outcome[T]{Err: errors.Join(outcome.Canceled(ctx, nil), err, out.Err)}
		}
		return next.Call(ctx)
	})
}

var errExpired = errors.New("token expired")

func main() {
	token := "stale"
	expired := func(err error) bool { return errors.Is(err, errExpired) }
	refresh := func(context.Context) error {
		fmt.Println("refreshing the token")
		token = "fresh"
		return nil
	}
	p := pipeline.Must(pipeline.New(pipeline.Options{}, refreshToken[string](expired, refresh)))

	reply, err := p.Execute(context.Background(), func(context.Context) (string, error) {
		fmt.Println("calling with a", token, "token")
		if token != "fresh" {
			return "", errExpired
		}
		return "welcome", nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply)
}
