package resilientgrpc

import (
	"context"
	"strconv"

	"google.golang.org/grpc/metadata"

	"github.com/holdfast/holdfast/priority"
)

// priorityKey is metadata that passes only between services that trust each other.
const priorityKey = "holdfast-priority"

// sendPriority returns ctx with its priority in the outgoing metadata if send is true, and
// otherwise with none there. A proxy may have copied the metadata of its own caller.
func sendPriority(ctx context.Context, send bool) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx) // This is a copy.
	if !send && md[priorityKey] == nil {
		return ctx
	}
	delete(md, priorityKey)
	ctx = metadata.NewOutgoingContext(ctx, md)
	if send {
		return metadata.AppendToOutgoingContext(ctx, priorityKey, strconv.Itoa(int(priority.Of(ctx))))
	}
	return ctx
}

// withPriority returns the context for a handler, which has the call's priority and no
// metadata that the caller may not send.
func (o *ServerOptions) withPriority(ctx context.Context, method string) context.Context {
	level, known := priority.Normal, false
	switch values := metadata.ValueFromIncomingContext(ctx, priorityKey); {
	case len(values) == 0:
	case o.Trusted == nil || !o.Trusted(ctx, method):
		md, _ := metadata.FromIncomingContext(ctx) // This is a copy.
		delete(md, priorityKey)
		ctx = metadata.NewIncomingContext(ctx, md)
	case len(values) == 1:
		level, known = priority.Parse(values[0])
	}
	if !known && o.Priority != nil {
		level, known = o.Priority(ctx, method), true
	}
	if !known || level == priority.Of(ctx) {
		return ctx
	}
	return priority.With(ctx, level)
}
