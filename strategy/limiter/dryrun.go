package limiter

import (
	"cmp"
	"context"

	"github.com/holdfast/holdfast/pipeline"
)

// OnLimiterWouldReject is the event of a call that a limiter in a dry run would have refused or
// queued. It is like [OnRateLimiterRejected], but is Warning.
const OnLimiterWouldReject = "OnLimiterWouldReject"

// ErrWouldWait is what Acquire returns in a dry run for a call that would have had to wait.
var ErrWouldWait error = refusalError("the call would wait for a permit")

type dryRunKey struct{}

// IsDryRun reports whether the Acquire that was given ctx is for a strategy with [Options.DryRun].
// A limiter of your own should then return [ErrWouldWait] rather than wait.
func IsDryRun(ctx context.Context) bool { return ctx != nil && ctx.Value(dryRunKey{}) != nil }

// forDryRun returns the context for Acquire in a dry run.
func forDryRun(ctx pipeline.Context) pipeline.Context {
	return ctx.WithContext(context.WithValue(cmp.Or(ctx.Context, context.Background()), dryRunKey{}, true))
}
