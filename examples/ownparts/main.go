// Command ownparts puts a breaker and a limiter of its own in a pool. They use only the public API.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/strategy/limiter"
)

func main() {
	ctx := context.Background()
	fused := inPool(&fuse[string]{coolOff: time.Minute})
	_, err := fused.Execute(ctx, func(context.Context) (string, error) { return "", errors.New("near is down") })
	fmt.Println(err)
	fmt.Println(fused.Execute(ctx, chosen))

	limited := inPool(limiter.New(limiter.Options[string]{Limiter: &window{size: 1, taken: map[string]int{}}}))
	fmt.Println(limited.Execute(ctx, func(context.Context) (string, error) { return limited.Execute(ctx, chosen) }))
}
