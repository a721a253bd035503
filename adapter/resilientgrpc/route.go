package resilientgrpc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/pipeline"
)

// withMethod makes method the operation key, unless ctx has one. A route that ctx has stays.
func withMethod(ctx context.Context, method string) context.Context {
	if pipeline.OperationKey(ctx) != "" {
		return ctx
	}
	named := pipeline.WithOperationKey(ctx, method)
	if route := pipeline.Route(ctx); route != "" {
		return &pipeline.Routed{Context: named, Route: route}
	}
	return named
}

// learnRoute tells routes of a call that ended in err, unless there is no such method.
func learnRoute(routes *protocol.Routes, method string, err error) {
	if status.Code(err) != codes.Unimplemented {
		routes.Learn("", method)
	}
}
