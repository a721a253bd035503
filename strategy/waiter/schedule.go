package waiter

import (
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/randomizer"
)

// schedule decides when to poll.
type schedule struct {
	maxWait, minDelay, maxDelay time.Duration
	jitter                      bool
	// closing is set once a sleep was shortened to make room for a last poll.
	closing bool
	// lastStart is the elapsed time by which the next poll should begin.
	lastStart time.Duration
}

// backoff returns the delay after poll n.
func (s *schedule) backoff(n int, r randomizer.Randomizer) time.Duration {
	d := min(backoff.Exponential(s.minDelay, n), s.maxDelay)
	if s.jitter {
		d = backoff.Between(s.minDelay, d, r)
	}
	return d
}

// fit shortens the delay d to leave room for a last poll before MaxWait, and returns
// false if there is none. The latest poll lasted for took and ended at elapsed. A
// delay that a generator asked for is never shortened.
func (s *schedule) fit(d time.Duration, asked bool, took, elapsed time.Duration) (time.Duration, bool) {
	if s.maxWait == 0 {
		return d, true
	}

	// The last poll gets as long as the latest took, a quarter more, and a reserve.
	left := s.maxWait - elapsed
	reserve := min(max(s.maxWait/20, 1), time.Second)
	room := left - reserve - took - took/4
	pause := max(min(s.minDelay, reserve), 1)
	switch {
	case left <= 0:
		return 0, false
	case asked && d >= room:
		s.closing, s.lastStart = true, elapsed+min(d, left)
		return d, d < left
	case s.closing:
		// That was the last poll, unless a real pause and another like it fit.
		if left-reserve-took <= pause {
			return 0, false
		}
		room = max(room, pause)
	case took >= left:
		// A poll that slow cannot fit, so allow for a quick one.
		room = left - reserve
	}
	s.closing, s.lastStart = d >= room, elapsed+room
	return max(min(d, room), 0), true
}

// trim shortens a delay that begins at elapsed, so that slow hooks and listeners
// do not cost the wait its last poll.
func (s *schedule) trim(delay, elapsed time.Duration) time.Duration {
	if s.maxWait == 0 || delay <= s.lastStart-elapsed {
		return delay
	}
	s.closing = true
	return max(s.lastStart-elapsed, 0)
}
