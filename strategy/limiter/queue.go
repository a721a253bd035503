package limiter

import (
	"cmp"
	"container/list"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/pipeline"
)

// queue holds the calls that wait for a permit, first come, first served. Every
// limiter keeps its state under the queue's lock.
type queue struct {
	mu      sync.Mutex
	waiters list.List
	// frontKeepsTime says that the waiter at the front sets the timer for the next
	// permit, so a new one there must be woken.
	frontKeepsTime bool
}

// waiter is a call in a queue.
type waiter struct {
	place *list.Element // nil once it has left the queue
	err   error         // why it left: nil if it was admitted
	woken chan struct{}
	// giveUp is the last reading of watch at which it may be admitted.
	watch  clock.Stopwatch
	giveUp time.Duration
	// deadline is the context's, if that is what set giveUp.
	deadline time.Time
	// order is what the call asks of a [bucket], which counts it until it is forgotten.
	order     order
	forgotten bool
	// skipAt is when it leaves the spread after a pause, if that would make it late.
	skipAt time.Duration

	admission admission
	timeLeft  time.Duration // on arrival

	// The other fields belong to a [fairQueue].
	lane      *lane
	lanePlace *list.Element
	refusal   refusal
}

// policy is what differs between limiters that have a queue. Its methods run under
// the queue's lock.
type policy interface {
	// serve admits or refuses the waiters whose time has come. If w stays in the queue,
	// it returns how long w should sleep before it asks again, or 0 for until it is woken.
	serve(w *waiter) time.Duration
	// takeBack takes back the permit of a waiter whose context ended as it was admitted.
	takeBack(w *waiter)
}

// wait blocks until w has left the queue, and returns nil if it was admitted. Call
// it without the lock.
func (q *queue) wait(ctx pipeline.Context, w *waiter, p policy) error {
	dryRun := IsDryRun(ctx)
	for {
		cancellation := loop.NotStarted(ctx, nil)
		q.mu.Lock()
		switch {
		case cancellation == nil && dryRun && w.queued():
			q.dismiss(w, ErrWouldWait)
		case cancellation == nil:
		case w.queued():
			q.dismiss(w, cancellation)
		case w.err == nil:
			p.takeBack(w)
		}
		d := p.serve(w)
		over, err := !w.queued(), w.err
		q.mu.Unlock()
		if over {
			return cmp.Or(cancellation, err)
		}
		w.sleep(ctx, d)
	}
}

func (q *queue) len() int { return q.waiters.Len() }

func (q *queue) push() *waiter {
	w := &waiter{woken: make(chan struct{}, 1)}
	w.place = q.waiters.PushBack(w)
	return w
}

// front returns the oldest waiter, or nil.
func (q *queue) front() *waiter { return waiterAt(q.waiters.Front()) }

// dismiss ends the wait of w, which is queued, with err. Nil admits it.
func (q *queue) dismiss(w *waiter, err error) {
	first := w == q.front()
	q.waiters.Remove(w.place)
	if w.lane != nil {
		w.lane.remove(w)
	}
	w.place, w.err = nil, err
	w.wake()
	if first && q.frontKeepsTime {
		q.wakeFront()
	}
}

// wakeFront has the waiter at the front ask again how long to sleep.
func (q *queue) wakeFront() {
	if w := q.front(); w != nil {
		w.wake()
	}
}

func waiterAt(place *list.Element) *waiter {
	if place == nil {
		return nil
	}
	return place.Value.(*waiter)
}

func (w *waiter) queued() bool { return w.place != nil }

// next returns the waiter behind w, or nil.
func (w *waiter) next() *waiter { return waiterAt(w.place.Next()) }

// wake ends the current or next sleep of w.
func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// sleep returns when w is woken, ctx is done or d, unless 0, has passed. Call it
// without the lock.
func (w *waiter) sleep(ctx pipeline.Context, d time.Duration) {
	var expired <-chan time.Time
	if d > 0 {
		timer := ctx.Clock().NewTimer(d)
		defer timer.Stop()
		expired = timer.Chan()
	}
	select {
	case <-w.woken:
	case <-expired:
	case <-ctx.Done():
	}
}
