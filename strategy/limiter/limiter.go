// Package limiter keeps calls within a limit, and rejects or delays the rest.
//
// A [Limiter] has the state, and pipelines of any type can share one:
// [NewConcurrency] bounds the calls in flight, [NewRate] the calls or their cost in a
// period, and [NewAdaptive] finds the bound that an overloaded dependency can bear. Each
// can keep a separate limit for each key. [All] joins several, and [New] makes a strategy
// of a Limiter.
package limiter

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// Limiter decides which calls may start. It must be safe for concurrent use. It may also be a
// [pipeline.Validator], an [inspect.Inspector], a [telemetry.Gauger], a [fmt.Stringer] and a [HintFollower].
// [All] also uses a CostOf method like [RateOptions.CostOf], if there is one.
//
// A limiter of your own makes its permits with [NewPermit], and adds [Permit.WithRefund] and [Permit.WithCharge]
// if it has tokens or keys. One that wraps a built-in limiter passes on the context that Acquire got, or one
// derived from it. [All] and [Rate.Settle] then see through the wrapper, and an [Adaptive] still learns when a
// response begins or a caller leaves. An adapter tells limiters about its calls with a [Stream] or an [Outbound].
type Limiter interface {
	// Acquire returns a permit for one call, after a wait if need be. It refuses
	// with an error that matches [outcome.ErrRejected], and may add a hint with
	// [outcome.WithRetryAfter]. When ctx is done or draining, it ends its wait with
	// [outcome.Canceled]. Any other error reaches the caller with no event or hook.
	// A permit must be released or refunded, unless it comes with an error.
	Acquire(ctx pipeline.Context) (Permit, error)
}

// HintFollower is a [Limiter] that is told when the dependency fails a call with a
// retry-after hint. The strategy calls FollowHint before it releases that call's permit.
type HintFollower interface {
	FollowHint(ctx context.Context, hint time.Duration)
}
