package timeout

import (
	"context"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// expired reports whether limited ran out by its own deadline, not by ctx's. Of
// two equal deadlines, ctx's counts.
func expired(ctx, limited pipeline.Context, expiry error) bool {
	own, _ := limited.Deadline()
	outer, ok := ctx.Deadline()
	first := !ok || own.Before(outer)
	switch {
	case limited.Err() == nil:
		// A dialer or a gRPC server can act on the deadline before its timer fires.
		return first && !ctx.Clock().Now().Before(own)
	case !endedBy(limited, expiry):
		return false
	case ctx.Clock() == clock.System():
		return first // Timers that are due together fire in any order.
	}
	// Ctx's deadline may be on another clock, so compare causes. If this strategy is nested in itself, ctx may
	// have the same one.
	return !endedBy(ctx, expiry)
}

func endedBy(ctx pipeline.Context, expiry error) bool {
	return ctx.Err() != nil && context.Cause(ctx.Context) == expiry //nolint:errorlint // identity is the point
}

// withoutExpiry unwraps the CanceledError that an inner layer made of this timeout, and keeps its other causes.
//
//nolint:errorlint // only the outermost error can come off, and a wrapped one says more
func withoutExpiry(err, expiry error) error {
	c, ok := err.(*outcome.CanceledError)
	switch {
	case !ok || c.Cause != expiry:
		return err
	case c.Last == nil && outcome.KindOf(c) == outcome.KindRejected:
		// The time ran out in a queue, and outer layers must not blame the dependency.
		return outcome.Mark(c.Err, outcome.KindRejected)
	case c.Err == context.DeadlineExceeded || c.Err == expiry:
		return c.Last
	case c.Last == nil:
		return c.Err
	}
	return cause.WithLast(c.Err, c.Last)
}
