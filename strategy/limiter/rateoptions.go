package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/bucket"
)

var errNegativeCost = errors.New("must not be negative")

// RateOptions configure a [Rate]. Start from [RateDefaults].
type RateOptions struct {
	// Limit calls may start in each Period, on average. It is at least 1.
	Limit  int
	Period time.Duration
	// Burst, unless 0, replaces Limit as the calls, or their cost, that may start at
	// once after an idle time. With 1, calls are evenly spaced.
	Burst int
	// MaxWait, unless 0, rejects at once a call whose turn is further off.
	// Without MaxQueue, no call waits.
	MaxWait time.Duration
	// MaxQueue is the number of calls that may wait for their turn.
	MaxQueue int
	// Key, if set, gives each key a limit and a queue of its own. MaxKeys keys are kept
	// whole, and so is any with a queued call. For up to 100,000 keys beyond those, it remembers
	// the tokens spent. Past that, the key that is nearest to its whole burst gets it back early.
	// A key beyond MaxKeys keeps its debt and its pause, but forgets the Remaining of a [Quota] with a
	// Reset.
	Key     func(context.Context) string
	MaxKeys int
	// Cost, if set, gives the tokens that a call reserves before it starts, and Limit and Burst
	// then count those. Nil means 1. A call that costs more than the burst is refused with
	// [ErrCostAboveBurst]. A call that costs 0 reserves nothing, but still waits for a debt, a pause
	// and the calls before it. A negative cost fails the call, which is not retried.
	//
	// While calls keep being refused, tokens are saved for the largest, and smaller ones are refused until
	// those have come. The saving ends 10 seconds after that, or soon after the bucket is full. Once the
	// large call has run, the smaller ones get as long a turn.
	Cost func(context.Context) int
	// MaxPause, unless 0, lets a failure with a retry-after hint pause the key of its call, or only
	// its [Scope] if it has one, for as long as the hint asks or at most this long. See [Rate.Pause].
	MaxPause time.Duration
}

// RateDefaults returns a limit of 1,000 calls a second, with no queue.
func RateDefaults() RateOptions {
	return RateOptions{Limit: 1000, Period: time.Second, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field.
func (o RateOptions) Validate() error {
	var p check.Problems
	p.AtLeast("Limit", o.Limit, 1)
	p.Period("Period", o.Period)
	p.AtLeast("Burst", o.Burst, 0)
	p.Delay("MaxWait", o.MaxWait)
	p.AtLeast("MaxQueue", o.MaxQueue, 0)
	keyed.Check(&p, o.Key, o.MaxKeys)
	p.Delay("MaxPause", o.MaxPause)
	return p.Err()
}

// CostOf returns the cost of the call that ctx belongs to, or the error for a cost that is
// negative or above the burst. A rate limiter of your own can use it.
func (o RateOptions) CostOf(ctx pipeline.Context) (int, error) {
	if o.Cost == nil {
		return 1, nil
	}
	cost := o.Cost(ctx.AsContext())
	return cost, o.checkCost(cost)
}

func (o *RateOptions) checkCost(cost int) error {
	switch {
	case cost < 0: // This is not a refusal, but it must not count against the dependency either.
		return outcome.Mark(fmt.Errorf("limiter: Cost is %d: %w", cost, errNegativeCost), outcome.KindRejected)
	case cost > o.burst():
		return fmt.Errorf("%w: the call costs %d, and the burst is %d", ErrCostAboveBurst, cost, o.burst())
	}
	return nil
}

func (o *RateOptions) burst() int { return cmp.Or(o.Burst, o.Limit) }

func (o *RateOptions) config() *bucket.Config {
	return &bucket.Config{
		Limit: o.Limit, Burst: o.burst(), MaxQueue: o.MaxQueue, MaxKeys: o.MaxKeys, Period: o.Period, MaxWait: o.MaxWait,
		Refusal: ErrRateLimited, CheckCost: o.checkCost, NoWait: noWait,
	}
}
