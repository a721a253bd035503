package budget

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
)

// maxRatio keeps the arithmetic finite. No sensible budget comes near it.
const maxRatio = 1000

// Options configure a budget. Start from [Defaults].
type Options struct {
	// Capacity is the number of tokens that the budget starts with, and the most
	// that it keeps for good: at least 1.
	Capacity int
	// Ratio is the number of tokens that one deposit earns: above 0, at most 1000.
	Ratio float64
	// Window, unless 0, lets a busy budget keep more than Capacity: about what it
	// earned in the last Window. One Capacity then suits any rate of calls.
	// Tokens above Capacity fade by a factor of e in each Window, which is at most 24 hours.
	Window time.Duration
	// TimeoutCost is the number of tokens that a retry takes after a timeout, since the
	// dependency may still be working on that call. 0 means 1, and one above
	// Capacity means Capacity. If it is above 1, such a retry that is answered within a quarter of
	// the timeout earns as much again.
	TimeoutCost int
	// WasteCost is the debt that each retry leaves if its call fails all the same, so that calls which always
	// fail cannot spend all that the others earn. The route's deposits pay that off before they earn tokens. It
	// fades by a factor of e in each Window.
	WasteCost int
	// Key, if set, gives each key a budget of its own, for at most MaxKeys keys.
	// A new key replaces the one least recently used.
	// Key runs for each deposit, withdrawal and refund, so its result must not change during a call. Calls
	// with an empty key share one budget, which is never dropped.
	Key     func(context.Context) string
	MaxKeys int
}

// Defaults returns a budget for retries: 500 tokens, plus what it earned in the
// last 5 seconds at one token for four successes.
func Defaults() Options {
	return Options{Capacity: 500, Ratio: 0.25, Window: 5 * time.Second, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field.
func (o Options) Validate() error {
	var p check.Problems
	p.AtLeast("Capacity", o.Capacity, 1)
	if !(o.Ratio > 0 && o.Ratio <= maxRatio) {
		p.Addf("Ratio", "is %v: must be above 0 and at most %d", o.Ratio, maxRatio)
	}
	p.Delay("Window", o.Window)
	p.AtLeast("TimeoutCost", o.TimeoutCost, 0)
	p.AtLeast("WasteCost", o.WasteCost, 0)
	keyed.Check(&p, o.Key, o.MaxKeys)
	return p.Err()
}

// cost returns the tokens for an extra call after one that ended in the given way.
func (o *Options) cost(after outcome.Kind) float64 {
	if after == outcome.KindTimedOut {
		return float64(min(max(o.TimeoutCost, 1), o.Capacity))
	}
	return 1
}
