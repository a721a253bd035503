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
type Limiter interface {
	// Acquire returns a permit for one call, after a wait if need be. It refuses
	// with an error that matches [outcome.ErrRejected], and ends a wait that ctx
	// cuts short with [outcome.Canceled]. A permit must be released or refunded.
	// The permit that comes with an error is never released.
	Acquire(ctx pipeline.Context) (Permit, error)
}

// HintFollower is a [Limiter] that is told when the dependency fails a call with a
// retry-after hint. The strategy calls FollowHint before it releases that call's permit.
type HintFollower interface {
	FollowHint(ctx context.Context, hint time.Duration)
}
