// Quickstart retries a call that fails twice.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/strategy/retry"
)

func main() {
	ctx, calls := context.Background(), 0
	greet := func(context.Context) (string, error) {
		if calls++; calls < 3 {
			return "", errors.New("not yet")
		}
		return "hello", nil
	}

	greeting, err := retry.DoValue(ctx, greet) // 3 retries from 100 ms, with jitter
	fmt.Println(greeting, err)                 // hello <nil>
}
