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
	until  time.Duration // the age of the entry
}

// failure is how a call went wrong.
type failure struct {
	err error
	// gaveUpAfter, unless 0, says only that the call took longer than this.
	gaveUpAfter time.Duration
	level       priority.Level // of the caller
}

// appliesTo reports whether another caller should expect the same. One that can wait much longer may get
// an answer, and one of higher priority may be admitted.
func (f failure) appliesTo(canWait time.Duration, level priority.Level) bool {
	if level > f.level && errors.Is(f.err, outcome.ErrRejected) {
		return false
	}
	return f.gaveUpAfter == 0 || canWait/2 <= f.gaveUpAfter
}

// noteFailure starts a backoff, which is twice as long as the one before if that has run out. Up to a
// quarter is taken off by chance, a number from 0 to 1, so that keys do not call together.
func (e *entry) noteFailure(f failure, ttl, longest time.Duration, chance float64) {
	age, length := e.age.Elapsed(), min(max(ttl, minFirstBackoff), maxFirstBackoff)
	if before := e.backoff.Load(); before != nil {
		length = before.length
		if age >= before.until {
			length *= 2
		}
		if age < before.until && f.gaveUpAfter > 0 && before.appliesTo(f.gaveUpAfter, f.level) {
			return // Several callers can give up on one slow call, which must not lengthen the backoff each time.
		}
	}
	length = min(length, longest)
	hint, _ := outcome.RetryAfter(f.err)
	wait := max(length-time.Duration(chance*float64(length)/4), min(hint, longest))
	e.backoff.Store(&backoff{failure: f, length: length, until: age + wait})
}
