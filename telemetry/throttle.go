package telemetry

import (
	"sync"
	"time"
)

const (
	// refusalsPerSecond is how many records of refused calls each source writes for each event.
	refusalsPerSecond = 10
	// maxThrottled is the most sources and events that are counted apart. The rest share one count.
	maxThrottled = 1024
)

// throttle bounds the records of refused calls. In an overload there is no limit to
// their number, and writing them would take the time that refusing has saved.
type throttle struct {
	mu      sync.Mutex
	tallies map[throttleKey]*tally
}

type throttleKey struct {
	source Source
	name   string
}

// tally counts the records written in the second from since, and those left out after the latest.
type tally struct {
	since               time.Time
	written, suppressed int
}

// allow reports whether to log e, and how many like it were dropped since the last one logged.
func (t *throttle) allow(e *Event, now time.Time) (suppressed int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.tallyOf(throttleKey{e.Source, e.Name})
	if now.Sub(c.since).Abs() >= time.Second {
		c.since, c.written = now, 0
	}
	if c.written == refusalsPerSecond {
		c.suppressed++
		return 0, false
	}
	suppressed, c.written, c.suppressed = c.suppressed, c.written+1, 0
	return suppressed, true
}

func (t *throttle) tallyOf(key throttleKey) *tally {
	if len(t.tallies) >= maxThrottled && t.tallies[key] == nil {
		key = throttleKey{}
	}
	c := t.tallies[key]
	if c == nil {
		c = new(tally)
		t.tallies[key] = c
	}
	return c
}
