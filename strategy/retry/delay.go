package retry

import (
	"cmp"
	"iter"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/randomizer"
)

// Backoff is how the delay grows with the number of the retry, n, from 0.
type Backoff int

// The kinds of backoff.
const (
	Constant    Backoff = iota // Delay
	Linear                     // (n+1)·Delay
	Exponential                // Multiplierⁿ·Delay
)

// String returns "constant", "linear" or "exponential".
func (b Backoff) String() string {
	switch b {
	case Constant:
		return "constant"
	case Linear:
		return "linear"
	case Exponential:
		return "exponential"
	}
	return "Backoff(" + strconv.Itoa(int(b)) + ")"
}

// Delays returns the waits before the retries, for a loop of your own: as many as
// MaxRetryAttempts, by Backoff, Delay, Multiplier, MaxDelay and UseJitter. Each range
// over it starts afresh. Jitter is drawn from r, or from the system if r is nil.
// It reports no invalid option: call Validate first.
func (o Options[T]) Delays(r randomizer.Randomizer) iter.Seq[time.Duration] {
	if check.IsNil(r) {
		r = randomizer.System()
	}
	return func(yield func(time.Duration) bool) {
		var curve backoff.Decorrelated
		for n := range o.MaxRetryAttempts {
			if !yield(o.backoff(n, &curve, r)) {
				return
			}
		}
	}
}

// backoff returns the delay before retry n.
func (o *Options[T]) backoff(n int, curve *backoff.Decorrelated, r randomizer.Randomizer) time.Duration {
	d, limit := max(o.Delay, 0), cmp.Or(max(o.MaxDelay, 0), backoff.Forever)
	doubles := o.Backoff == Exponential && (o.Multiplier == 0 || o.Multiplier == 2)
	switch {
	case doubles:
		d = backoff.Exponential(d, n)
	case o.Backoff == Exponential:
		d = backoff.Power(d, o.Multiplier, n)
	case o.Backoff == Linear:
		d = backoff.Linear(d, n)
	}
	switch {
	case !o.UseJitter:
		return min(d, limit)
	case doubles:
		d = curve.Next(o.Delay, n, r)
	default:
		d = backoff.Spread(d, r)
	}
	return backoff.UnderCap(d, limit, r)
}
