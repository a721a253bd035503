package redislimiter

import (
	"runtime"
	"sync"
	"time"
)

// liveness tells a backlog in this process from a fault of Redis, by the answers
// that other calls get. Like the timeout, it keeps real time.
//
// It has only timing to go by, so an extreme backlog can still start an outage.
type liveness struct {
	mu       sync.Mutex
	answered time.Time // the latest answer
	newest   time.Time // the start of the newest call that was answered

	firstStarved time.Time // since the latest answer
	lastStarved  time.Time
}

// noteAnswer notes a timely answer to a call that began at start.
func (l *liveness) noteAnswer(start time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answered, l.firstStarved = time.Now(), time.Time{}
	if start.After(l.newest) {
		l.newest = start
	}
}

// backlogged reports whether a call that began at start is only behind others:
// Redis has answered within the margin, and not to a call that began much later.
// One that is overtaken so far is stuck on a dead connection or shard.
func (l *liveness) backlogged(start time.Time, margin time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.answered) < margin && l.newest.Sub(start) < margin
}

// starved reports whether goroutines have lately waited so long for a processor
// that answers may lie unread. It stops saying so after ten timeouts with no
// answer, so that a busy process cannot hide an outage for long.
func (l *liveness) starved(timeout time.Duration) bool {
	start := time.Now()
	runtime.Gosched()
	end := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if end.Sub(start) > timeout/20 {
		l.lastStarved = end
		if l.firstStarved.IsZero() {
			l.firstStarved = start
		}
	}
	return start.Sub(l.lastStarved) < timeout/2 && (l.firstStarved.IsZero() || start.Sub(l.firstStarved) < 10*timeout)
}
