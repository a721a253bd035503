package resilienthttp

import (
	"context"
	"net/http"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// ServerOptions configure [NewMiddleware]. The zero value is an adaptive limit, which needs no tuning.
type ServerOptions struct {
	// Name identifies the middleware in events and metrics.
	Name string
	// Listeners receive the events, and the limiter's gauges.
	Listeners []telemetry.Listener
	// Limiter decides which requests are served. Nil is a new limiter with
	// [limiter.AdaptiveDefaults]. Make its Key and Tenant, if any, with [ServerKey].
	// Path values are set only inside a ServeMux, so for such a key wrap the route's handler.
	Limiter limiter.Limiter
	// DryRun sheds nothing, and only reports what the limiter would shed; see [limiter.Options].
	DryRun bool
	// Pipeline, if set, takes the place of Name, Listeners, Limiter and DryRun. Its limiters, such as
	// those of a file, decide what is served.
	Pipeline *pipeline.Pipeline[any]
	// Exempt picks the requests that pass the limiter by, such as health checks and
	// streams. They get their priority, but no deadline from a header.
	Exempt func(*http.Request) bool
	// Priority gives the level of a request that brings none from a trusted caller.
	// Nil leaves the level that its context has.
	Priority func(*http.Request) priority.Level
	// Trusted picks the requests that come from your own services. Their headers set the
	// priority and limit the time; see [Options.Propagate]. No handler sees
	// those headers. Nil trusts none.
	// A value that is malformed or repeated is ignored, and one out of range is clamped.
	Trusted func(*http.Request) bool
	// SendNoRetry adds "X-Should-Retry: false" to a status that invites a retry, if a
	// retry that ran with the request's context has given up. It replaces a "true".
	SendNoRetry bool
}

// ServerDefaults returns the zero options with their limiter made, so that the program can keep it.
func ServerDefaults() ServerOptions {
	return ServerOptions{Limiter: limiter.NewAdaptive(limiter.AdaptiveDefaults())}
}

// Validate reports every invalid field. [NewMiddleware] calls it.
func (o ServerOptions) Validate() error { return o.server().Validate() }

func (o ServerOptions) server() protocol.ServerOptions {
	return protocol.ServerOptions{Name: o.Name, Listeners: o.Listeners, Limiter: o.Limiter, DryRun: o.DryRun, Pipeline: o.Pipeline}
}

// ServerKey returns a Key or a Tenant for a limiter's options that applies key to the
// request that the middleware is about to serve. Outside the middleware it gives "". Snapshots and events
// show its keys as fingerprints.
func ServerKey(key func(*http.Request) string) func(context.Context) string {
	if key == nil {
		return nil
	}
	return func(ctx context.Context) string {
		if r, ok := ctx.Value(incomingKey{}).(*http.Request); ok {
			pipeline.KeyFromRequest(ctx)
			return key(r)
		}
		return ""
	}
}

type incomingKey struct{}
