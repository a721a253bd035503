package adaptive

import "time"

// Call is a call in flight. [Law.Start] fills it in, and it can be used again after [Law.Finish].
type Call struct {
	route          *Route
	arrived, began float64
	crowd          int  // the calls of its route in flight, itself included, when it began
	limited        bool // when it began
	probe          bool // It was let through beyond the limit.
	judged         bool
	window         uint64 // the window that waits for its verdict, or 0

	counted      bool // It is in its route's list.
	older, newer *Call
}

// Age returns how long c has been in flight.
func (c *Call) Age(at time.Duration) time.Duration { return at - duration(c.began) }

// Verdict is what became of a call.
type Verdict int

// The verdicts.
const (
	Unsent   Verdict = iota // It never reached the dependency.
	Answered                // Its response began, and was no failure.
	Failed                  // It failed for a reason that has no name here.
	Refused                 // The dependency said that it has too much to do.
	TimedOut                // It ran out of time.
	Left                    // Its caller left with no deadline to warn of it.
)

// callList has calls in the order in which they began. Unlike a list.List, it allocates nothing.
type callList struct {
	oldest, newest *Call
	len            int
}

func (l *callList) push(c *Call) {
	c.older, c.counted = l.newest, true
	if l.newest == nil {
		l.oldest = c
	} else {
		l.newest.newer = c
	}
	l.newest = c
	l.len++
}

func (l *callList) remove(c *Call) {
	if c.older == nil {
		l.oldest = c.newer
	} else {
		c.older.newer = c.newer
	}
	if c.newer == nil {
		l.newest = c.older
	} else {
		c.newer.older = c.older
	}
	c.older, c.newer, c.counted = nil, nil, false
	l.len--
}
