// Package backoff is the delay arithmetic of retries and waiters. It is pure,
// saturates rather than overflows, and never returns a negative delay.
package backoff

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/randomizer"
)

// Forever is the delay at which the arithmetic saturates.
const Forever = time.Duration(math.MaxInt64)

// Linear returns (n+1)·base.
func Linear(base time.Duration, n int) time.Duration {
	if base <= 0 {
		return 0
	}
	if time.Duration(n) >= Forever/base {
		return Forever
	}
	return base * (time.Duration(n) + 1)
}

// Exponential returns 2ⁿ·base.
func Exponential(base time.Duration, n int) time.Duration {
	if base <= 0 {
		return 0
	}
	if base > Forever>>n {
		return Forever
	}
	return base << n
}

// Power returns multiplierⁿ·base.
func Power(base time.Duration, multiplier float64, n int) time.Duration {
	if base <= 0 || !(multiplier > 0) {
		return 0
	}
	return scale(base, math.Pow(multiplier, float64(n)))
}

// Spread returns d times a number from 0.75 to 1.25.
func Spread(d time.Duration, r randomizer.Randomizer) time.Duration {
	return scale(d, 0.75+draw(r)/2)
}

// Between returns a delay from low to high, which must be in order.
func Between(low, high time.Duration, r randomizer.Randomizer) time.Duration {
	return low + min(scale(high-low, draw(r)), high-low)
}

// UnderCap returns a jittered delay d if it is within limit. Otherwise it draws
// from limit's top quarter, because clients would fall into step on the limit.
func UnderCap(d, limit time.Duration, r randomizer.Randomizer) time.Duration {
	if d <= limit {
		return d
	}
	return Between(limit-limit/4, limit, r)
}

// Decorrelated is Polly's exponential jitter: successive differences of the
// curve f(t) = 2ᵗ·tanh(√(4t)), sampled at random. The zero value is at retry 0.
type Decorrelated struct{ previous float64 }

// Next returns the delay before retry n.
func (c *Decorrelated) Next(base time.Duration, n int, r randomizer.Randomizer) time.Duration {
	if d := Exponential(base, n); d == 0 || d == Forever {
		// Further out the curve overflows, and its differences mean nothing.
		return d
	}
	t := float64(n) + draw(r)
	f := math.Exp2(t) * math.Tanh(math.Sqrt(4*t))
	step := f - c.previous
	c.previous = f
	// 1.4 brings the median time of retry n near 2ⁿ·base.
	return scale(base, step/1.4)
}

func scale(d time.Duration, factor float64) time.Duration {
	x := math.Round(float64(d) * factor)
	if x >= float64(Forever) {
		return Forever
	}
	return time.Duration(max(x, 0))
}

// draw clamps r's number, since a user's randomizer may stray.
func draw(r randomizer.Randomizer) float64 {
	if u := r.Float64(); u > 0 {
		return min(u, 1)
	}
	return 0
}
