package resilientgrpc

import (
	"context"

	"github.com/holdfast/holdfast/pipeline"
)

// streamContext lasts as long as a call, and has the values that gRPC gave to one of its
// attempts: the peer, and the codec that [google.golang.org/grpc.PreparedMsg] needs.
type streamContext struct {
	context.Context
	values context.Context
}

func newStreamContext(call, attempt context.Context) context.Context {
	return &streamContext{call, context.WithoutCancel(attempt)}
}

func (c *streamContext) String() string { return pipeline.Context{Context: c.Context}.String() }

func (c *streamContext) Value(key any) any {
	if v := c.values.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key)
}
