package pipeline

import "context"

// routeKey finds the nearest *Routed or *keyedOperation among a context's ancestors.
type routeKey struct{}

// Route returns the operation key of ctx, or else what [WithRoute] gave it, or else "". Calls of one
// route are taken to be alike, and strategies keep one route's trouble from the others.
func Route(ctx context.Context) string {
	if ctx == nil {
		return ""
	}
	switch found := ctx.Value(routeKey{}).(type) {
	case *Routed:
		return found.Route
	case *keyedOperation:
		return found.key
	}
	return ""
}

// WithRoute returns a context whose calls belong to the given route, unless they have an operation
// key. An adapter calls it with a name that it derives from the request. Such a name may be made up by
// a client, so unlike an operation key it labels no event and no metric.
//
// The empty route takes the calls out of the route that ctx has, even that of an operation key,
// which still labels their events.
func WithRoute(ctx context.Context, route string) context.Context {
	if ctx == nil { // Execute reports it.
		return nil
	}
	if op, ok := ctx.Value(routeKey{}).(*keyedOperation); ok && op.key != "" && route != "" {
		return ctx
	}
	return &Routed{Context: ctx, Route: route}
}

// Routed is a context with a route, which replaces any that its parent has. An adapter makes it part
// of a call's state to save the allocation of [WithRoute]. Do not change it once it is in use.
type Routed struct {
	context.Context
	Route string
}

// Value is [context.Context.Value].
func (r *Routed) Value(key any) any {
	if _, ok := key.(routeKey); ok {
		return r
	}
	return r.Context.Value(key)
}

// String describes r briefly, as the contexts of package context do.
func (r *Routed) String() string { return contextName(r.Context) + ".WithRoute" }

// keyedOperation is a context with an operation key, which is also its route.
type keyedOperation struct {
	context.Context
	key string
}

func (o *keyedOperation) Value(key any) any {
	switch key.(type) {
	case operationKey, routeKey:
		return o
	}
	return o.Context.Value(key)
}

func (o *keyedOperation) String() string { return contextName(o.Context) + ".WithOperationKey" }
