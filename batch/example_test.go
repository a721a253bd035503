package batch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/strategy/retry"
)

func ExampleRun() {
	ctx, addresses := context.Background(), []string{"ann@example.com", "bob", "cy@example.com"}
	send := func(_ context.Context, address string) error {
		if !strings.Contains(address, "@") {
			return retry.Permanent(errors.New("not an address"))
		}
		return nil
	}

	failures, err := batch.Run(ctx, slices.Values(addresses), send, batch.Options{Workers: 4})
	for _, f := range failures {
		fmt.Println(f.Item, "failed:", f.Err)
	}
	if err != nil {
		fmt.Println("the batch failed:", err)
	}
	// Output: bob failed: not an address
}

func ExampleRunBulk() {
	busy := true
	put := func(_ context.Context, keys []string) ([]error, error) {
		fmt.Println("put", keys)
		errs := make([]error, len(keys))
		if busy {
			errs[1], busy = errors.New("the shard is busy"), false
		}
		return errs, nil
	}

	failures, err := batch.RunBulk(context.Background(), slices.Values([]string{"a", "b", "c"}), 25, put, batch.Options{})
	fmt.Println(len(failures), err)
	// Output:
	// put [a b c]
	// put [b]
	// 0 <nil>
}
