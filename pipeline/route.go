package pipeline

import "context"

type routeKey struct{}

// WithRoute returns a context whose calls belong to the given route, unless they have an operation
// key. An adapter calls it with a name that it derives from the request. Such a name may be made up by
// a client, so unlike an operation key it labels no event and no metric.
func WithRoute(ctx context.Context, route string) context.Context {
	return context.WithValue(ctx, routeKey{}, route)
}

// Route returns the operation key of ctx, or else what [WithRoute] gave it, or else "". Calls of one
// route are taken to be alike, and strategies keep one route's trouble from the others.
func Route(ctx context.Context) string {
	if key := OperationKey(ctx); key != "" || ctx == nil {
		return key
	}
	route, _ := ctx.Value(routeKey{}).(string)
	return route
}
