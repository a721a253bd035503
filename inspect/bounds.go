package inspect

import (
	"math"
	"slices"
	"time"
)

// Bounds are the most that a call can cost. They assume an operation that returns when its
// context is done. The operation alone is one call, with no limit on its time.
type Bounds struct {
	// Calls is the number of calls of the operation. 0 means no limit.
	Calls int `json:"calls"`
	// Time is how long it all takes. 0 means no limit.
	Time time.Duration `json:"time_ns"`
	// Caveats say in plain words what could take a call past these figures.
	Caveats []string `json:"caveats,omitempty"`
}

// Repeat returns the bounds of n such calls, one after the other. An n below 1 means no limit.
func (b Bounds) Repeat(n int) Bounds {
	b.Calls, b.Time = times(b.Calls, n, math.MaxInt), times(b.Time, time.Duration(n), math.MaxInt64)
	return b
}

// times returns 0, for no limit, if the product would reach most.
func times[N int | time.Duration](a, n, most N) N {
	if n < 1 || a >= most/n {
		return 0
	}
	return a * n
}

// Wait returns b with a wait of up to d added.
func (b Bounds) Wait(d time.Duration) Bounds {
	if b.Time == 0 || d >= math.MaxInt64-b.Time {
		b.Time = 0
	} else {
		b.Time += max(d, 0)
	}
	return b
}

// Within returns b under a time limit of d. A d of 0 is no limit.
func (b Bounds) Within(d time.Duration) Bounds {
	if d > 0 && (b.Time == 0 || d < b.Time) {
		b.Time = d
	}
	return b
}

// WithCaveat returns b with one more caveat, unless it has that one.
func (b Bounds) WithCaveat(text string) Bounds {
	if !slices.Contains(b.Caveats, text) {
		b.Caveats = append(slices.Clip(b.Caveats), text)
	}
	return b
}
