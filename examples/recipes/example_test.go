package recipes

import (
	"context"
	"fmt"
)

func Example() {
	fmt.Println(waitForJob(context.Background(), func(context.Context) (string, error) { return "done", nil }))
	// Output: done <nil>
}
