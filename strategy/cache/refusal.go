package cache

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/budget"
)

// A limit, a circuit or a budget may be one user's, and its error does not say. So a refusal is
// neither shared nor followed by a backoff: the next caller asks for itself, which costs the dependency nothing.

const (
	// outageAfter is the number of calls for one value that must fail before their refused retries
	// count as an outage. Those calls did reach the dependency, so not every caller may make one.
	outageAfter = 3
	// Followers take turns to be refused, so that the first to be admitted serves the rest. After both
	// this many refusals and this long, they all ask at once.
	fewestTurns, longestTurns = 3, 250 * time.Millisecond
)

// judgeRefusal keeps an error from other callers if it may be the leader's alone.
func (c *call[T]) judgeRefusal(err error) {
	switch {
	case outcome.KindOf(err) == outcome.KindRejected:
		c.refused, c.personal = true, true
	case errors.Is(err, outcome.ErrRejected), errors.Is(err, budget.ErrExhausted):
		failures := c.flight.refusedRetries.Add(1)
		if c.old != nil {
			failures = max(failures, c.old.refusedRetries.Add(1))
		}
		c.personal = c.personal || failures < outageAfter
	}
}

// passOnRefused is resign for a leader who was refused.
func (s *Store) passOnRefused(f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.refusals == 0 {
		f.firstRefusal = f.age.Elapsed()
	}
	f.refusals++
	if f.refusals >= fewestTurns && f.age.Elapsed()-f.firstRefusal >= longestTurns {
		s.endLocked(f, result{private: true})
	} else {
		s.resignLocked(f)
	}
}
