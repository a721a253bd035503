package resilientgrpc

import (
	"context"
	"errors"
	"strings"

	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// ServerOptions configure [ServerInterceptors]. Start from [ServerDefaults]. The zero
// value is valid too, and has a fixed limit.
//
// The functions get the call's context, and its method as in "/package.Service/Method".
type ServerOptions struct {
	// Name identifies the pipeline in events and metrics.
	Name string
	// Listeners receive every event.
	Listeners []telemetry.Listener
	// Limiter decides which calls may start. Nil is a new limiter with
	// [limiter.ConcurrencyDefaults]. Its Key and Tenant, if any, get the call's context,
	// in which [google.golang.org/grpc.Method] and the incoming metadata can be read.
	Limiter limiter.Limiter
	// DryRun sheds nothing, and only reports what the limiter would shed; see [limiter.Options].
	DryRun bool
	// Exempt picks the calls that pass the limiter by, such as health checks and streams.
	Exempt func(ctx context.Context, fullMethod string) bool
	// Priority gives the level of a call that brings none from a trusted caller. Nil
	// leaves the level that its context has.
	Priority func(ctx context.Context, fullMethod string) priority.Level
	// Trusted picks the calls that come from your own services. Their metadata sets the
	// priority; see [Options.Propagate]. Any other call loses that metadata. Nil trusts none.
	Trusted func(ctx context.Context, fullMethod string) bool
	// SendNoRetry adds negative pushback to a handler's error, if a retry that ran with
	// the call's context has given up.
	SendNoRetry bool
}

// ServerDefaults returns options that protect a server with no tuning: a new limiter with
// [limiter.AdaptiveDefaults], from which gRPC's standard health service is exempt.
func ServerDefaults() ServerOptions {
	return ServerOptions{
		Limiter: limiter.NewAdaptive(limiter.AdaptiveDefaults()),
		Exempt: func(_ context.Context, fullMethod string) bool {
			return strings.HasPrefix(fullMethod, "/grpc.health.v1.Health/")
		},
	}
}

// Validate reports every invalid field. [NewServerInterceptors] calls it.
func (o ServerOptions) Validate() error {
	return errors.Join(nilListeners(o.Listeners), o.limit().Validate())
}

func (o ServerOptions) limit() limiter.Options[any] {
	limit := limiter.Options[any]{Limiter: o.Limiter}
	if o.Limiter == nil {
		limit = limiter.Defaults[any]()
	}
	limit.DryRun = o.DryRun
	return limit
}
