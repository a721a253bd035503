package protocol_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// This adapter publishes a message. It retries a refused connection, but not a send that got no answer.
func Example() {
	errRefused := errors.New("connection refused")
	results := []error{errRefused, io.ErrUnexpectedEOF, nil}
	publish := func(_ context.Context, number int) error {
		fmt.Println("send", number)
		return results[number]
	}
	ctx := context.Background()

	client := protocol.Client[any]{Name: "broker"}
	p := pipeline.Must(client.Build())
	call := protocol.Call{Caller: ctx, Safety: protocol.Unsafe, MaxWait: client.MaxWait()}
	err := call.Err(pipeline.Run(ctx, p, func(ctx context.Context) (err error) {
		refusal := call.Send(ctx, func(number int) protocol.Report {
			err = publish(ctx, number)
			switch {
			case err == nil:
				return protocol.Report{Delivery: protocol.Answered}
			case errors.Is(err, errRefused):
				return protocol.Report{Delivery: protocol.Unsent}
			}
			return protocol.Report{Delivery: protocol.Lost}
		})
		return cmp.Or(refusal, err)
	}))

	fmt.Println(err, errors.Is(err, outcome.ErrUnknown))
	// Output:
	// send 0
	// send 1
	// unexpected EOF (the write may have taken effect) true
}
