package cache

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/priority"
)

// The first backoff is the TTL, within these bounds.
const minFirstBackoff, maxFirstBackoff = 100 * time.Millisecond, time.Second

// backoff is the time after a failure in which an entry is served stale with no call.
type backoff struct {
	failure
	length time.Duration
	until  time.Duration // the entry's age when the backoff ends
}

type failure struct {
	err error
	// gaveUpAfter, unless 0, is how long the caller waited. The call might have succeeded later.
	gaveUpAfter time.Duration
	level       priority.Level // of the caller
}

// appliesTo reports whether another caller would fail too. One with much more time or a higher priority may not.
func (f failure) appliesTo(canWait time.Duration, level priority.Level) bool {
	if level > f.level && errors.Is(f.err, outcome.ErrRejected) {
		return false
	}
	return f.gaveUpAfter == 0 || canWait/2 <= f.gaveUpAfter
}

// noteFailure starts a backoff, and doubles it if the previous one has run out. Chance, from 0 to 1, shortens it
// by up to a quarter, so that keys do not all call at once.
func (e *entry) noteFailure(f failure, ttl, longest time.Duration, chance float64) {
	age, length := e.age.Elapsed(), min(max(ttl, minFirstBackoff), maxFirstBackoff)
	if before := e.backoff.Load(); before != nil {
		length = before.length
		if age >= before.until {
			length *= 2
		}
		if age < before.until && f.gaveUpAfter > 0 && before.appliesTo(f.gaveUpAfter, f.level) {
			return // Count one slow call once, however many callers give up on it.
		}
	}
	length = min(length, longest)
	hint, _ := outcome.RetryAfter(f.err)
	wait := max(length-time.Duration(chance*float64(length)/4), min(hint, longest))
	e.backoff.Store(&backoff{failure: f, length: length, until: age + wait})
}
