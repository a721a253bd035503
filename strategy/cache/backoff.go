package cache

import (
	"time"

	"github.com/holdfast/holdfast/outcome"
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
}

// appliesTo reports whether another caller would fail too. One with much more time may not.
func (f failure) appliesTo(canWait time.Duration) bool {
	return f.gaveUpAfter == 0 || canWait/2 <= f.gaveUpAfter
}

// untilNextCall returns how long e, which is stale, will be served before a call tries to replace it.
func (e *entry) untilNextCall(age time.Duration) time.Duration {
	if b := e.backoff.Load(); b != nil {
		return max(b.until-age, minFirstBackoff)
	}
	return minFirstBackoff
}

// forgetSlowness ends a backoff that began because callers stopped waiting, once the call turns out to have
// been kept in this process. E may be nil.
func (e *entry) forgetSlowness() {
	if e == nil {
		return
	}
	if b := e.backoff.Load(); b != nil && b.gaveUpAfter > 0 {
		e.backoff.CompareAndSwap(b, nil)
	}
}

// notePermanentError follows a call whose error no stale value may hide. Until a call fails in another way,
// callers wait long enough to get such an error, or a SoftTimeout would hide it every time.
func (e *entry) notePermanentError(took time.Duration) {
	e.patience.Store(int64(2 * took))
	e.backoff.Store(nil)
}

// noteFailure starts a backoff, and doubles it if the previous one has run out. Chance, from 0 to 1, shortens it
// by up to a quarter, so that keys do not all call at once.
func (e *entry) noteFailure(f failure, ttl, longest time.Duration, chance float64) {
	e.patience.Store(0)
	age, length := e.age.Elapsed(), min(max(ttl, minFirstBackoff), maxFirstBackoff)
	if before := e.backoff.Load(); before != nil {
		length = before.length
		if age >= before.until {
			length *= 2
		}
		if age < before.until && f.gaveUpAfter > 0 && before.appliesTo(f.gaveUpAfter) {
			return // Count one slow call once, however many callers give up on it.
		}
	}
	length = min(length, longest)
	hint, _ := outcome.RetryAfter(f.err)
	wait := max(length-time.Duration(chance*float64(length)/4), min(hint, longest))
	e.backoff.Store(&backoff{failure: f, length: length, until: age + wait})
}
