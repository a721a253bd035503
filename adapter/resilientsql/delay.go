package resilientsql

import (
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

const (
	// firstDelay is about as long as a short transaction.
	firstDelay = 5 * time.Millisecond
	// longestDelay bounds both the load on a database that is down, and the wait once it is back.
	longestDelay = time.Second
	// Each attempt widens the spread of a conflict's retries by spreadFactor times its length, up to widestSpread.
	spreadFactor = 4
	widestSpread = 20 * time.Second
)

// backoff returns the options of a retry that only time ends.
func backoff(maxElapsed time.Duration) retry.Options[any] {
	return retry.Options[any]{
		MaxRetryAttempts: retry.Unlimited, MaxElapsed: maxElapsed, GiveUpEarly: true,
		Backoff: retry.Exponential, Delay: firstDelay, MaxDelay: longestDelay, UseJitter: true,
	}
}

// spread returns what to add to the delay after a conflict, given how long the attempt took and how
// much time is left for retries.
//
// PostgreSQL takes a second to notice a deadlock, and meanwhile others queue behind it. If they all
// came back within the backoff, they would deadlock again.
func spread(ctx pipeline.Context, took, left time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		left = min(left, deadline.Sub(ctx.Clock().Now()))
	}
	window := max(0, min(spreadFactor*took*time.Duration(ctx.Attempt()+1), widestSpread, left/2))
	return time.Duration(ctx.Randomizer().Float64() * float64(window))
}
