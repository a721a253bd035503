package pipelinetest

import (
	"slices"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/holdfast/holdfast/clock"
)

// Clock is a [clock.Clock] on which a sleep returns at once and moves the time
// forward by its length. Concurrent sleeps add up rather than overlap. It is
// safe for concurrent use. Make one with [NewClock].
//
// Nothing else moves the time but [Clock.Advance], so an operation that only waits
// for its deadline waits for ever. A timeout's Done channel closes shortly after
// Advance returns: wait on it before cancelling the parent, or the cancellation may
// count first.
type Clock struct {
	fake   *clockwork.FakeClock
	mu     sync.Mutex
	sleeps []time.Duration
}

// NewClock returns a Clock that starts at the present, so that its deadlines
// also make sense to code that reads the system clock, such as a dialer.
func NewClock() *Clock {
	return &Clock{fake: clockwork.NewFakeClockAt(time.Now().Round(0))}
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return c.fake.Now() }

// NewTimer sleeps for d and returns a timer that has fired. Resetting the timer
// is another sleep.
func (c *Clock) NewTimer(d time.Duration) clock.Timer {
	t := sleepTimer{Timer: c.fake.NewTimer(d), clock: c}
	c.sleep(d)
	return t
}

// AfterFunc calls f in a goroutine of its own once sleeps or [Clock.Advance]
// have moved the time forward by d. It is not a sleep.
func (c *Clock) AfterFunc(d time.Duration, f func()) clock.Timer { return c.fake.AfterFunc(d, f) }

// Advance moves the time forward by d without listing a sleep. Call it in an
// operation to make that take time. A negative d does nothing.
func (c *Clock) Advance(d time.Duration) { c.fake.Advance(max(d, 0)) }

// Sleeps returns a copy of the lengths of all sleeps so far, oldest first.
func (c *Clock) Sleeps() []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.sleeps)
}

func (c *Clock) sleep(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sleeps = append(c.sleeps, d)
	c.Advance(d)
}

type sleepTimer struct {
	clock.Timer
	clock *Clock
}

func (t sleepTimer) Reset(d time.Duration) bool {
	active := t.Timer.Reset(d)
	t.clock.sleep(d)
	return active
}
