package batch

import (
	"time"

	"github.com/holdfast/holdfast/clock"
)

// alarm wakes the scheduler. It keeps its timer for as long as the time that it is set to stays the same.
type alarm struct {
	clock clock.Clock
	at    time.Time
	idle  bool
	timer clock.Timer
	rung  <-chan time.Time // nil while it is not set
}

// set has the alarm ring at the given time, or never if that is zero. The wait is a sleep only if the batch is
// idle, because a test's clock may skip a sleep, and that would use up the time of the calls in flight.
func (a *alarm) set(at time.Time, idle bool) {
	if at.Equal(a.at) && idle == a.idle {
		return
	}
	a.stop()
	if at.IsZero() {
		return
	}
	a.at, a.idle = at, idle
	d := at.Sub(a.clock.Now())
	if idle {
		a.timer = a.clock.NewTimer(d)
		a.rung = a.timer.Chan()
		return
	}
	rung := make(chan time.Time, 1)
	a.timer, a.rung = a.clock.AfterFunc(d, func() { rung <- at }), rung
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
	*a = alarm{clock: a.clock}
}
