package resilientgrpc

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
)

// idleTimer runs while RecvMsg waits.
type idleTimer struct {
	mu    sync.Mutex
	timer clock.Timer // nil between calls of RecvMsg
}

// start calls expire after d, unless stop is called first. If expire has begun, stop waits for it.
func (t *idleTimer) start(c clock.Clock, d time.Duration, expire func()) (stop func()) {
	expired := make(chan struct{})
	timer := c.AfterFunc(d, func() {
		defer close(expired)
		expire()
	})
	t.set(timer)
	return func() {
		t.set(nil)
		if !timer.Stop() {
			<-expired
		}
	}
}

func (t *idleTimer) set(timer clock.Timer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = timer
}

// restart gives a timer that is running d from now.
func (t *idleTimer) restart(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil && t.timer.Stop() {
		t.timer.Reset(d)
	}
}
