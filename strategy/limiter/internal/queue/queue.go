// Package queue has the queues in which calls wait for a limiter. A [Queue] is first come, first
// served, and a [Fair] also sorts its calls by priority and tenant. The limiter decides when a
// call leaves, and guards its queue with its own lock.
package queue

import (
	"cmp"
	"container/list"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/pipeline"
)

// Forever is longer than any wait, and can still be added to a stopwatch's reading.
const Forever = time.Duration(1 << 62)

// Queue lists waiting calls, oldest first. T is what the limiter knows of each. The zero Queue is empty.
type Queue[T any] struct {
	// FrontKeepsTime says that the oldest waiter sets the timer for the next permit, so its
	// successor must be woken when it leaves.
	FrontKeepsTime bool

	waiters list.List
}

// Waiter is a call in a queue.
type Waiter[T any] struct {
	Call T

	place     *list.Element // nil once it has left the queue
	err       error
	woken     chan struct{}
	lane      *Lane // nil outside a Fair
	lanePlace *list.Element
}

// Policy is a limiter's part in a wait. Its methods run under the limiter's lock.
type Policy[T any] interface {
	// Serve admits or refuses the waiters whose time has come. If w stays in the queue,
	// it returns how long w should sleep before it asks again, or 0 for until it is woken.
	Serve(w *Waiter[T]) time.Duration
	// TakeBack takes back the permit of a waiter whose context ended as it was admitted.
	TakeBack(w *Waiter[T])
}

// Wait blocks until w has left the queue, and returns nil if it was admitted. If noWait is not nil,
// w leaves with that error rather than wait. Call it without mu, the limiter's lock.
func (q *Queue[T]) Wait(ctx pipeline.Context, mu *sync.Mutex, w *Waiter[T], p Policy[T], noWait error) error {
	for {
		cancellation, drained := loop.NotStarted(ctx, nil), loop.Drained(ctx, nil)
		mu.Lock()
		if reason := cmp.Or(cancellation, noWait, drained); reason != nil && w.Queued() {
			q.Dismiss(w, reason)
		} else if cancellation != nil && w.err == nil {
			p.TakeBack(w)
		}
		d := p.Serve(w)
		over, err := !w.Queued(), w.err
		mu.Unlock()
		if over {
			return cmp.Or(cancellation, err)
		}
		w.sleep(ctx, d)
	}
}

// Len returns the number of waiters.
func (q *Queue[T]) Len() int { return q.waiters.Len() }

// Push adds a waiter at the back.
func (q *Queue[T]) Push(call T) *Waiter[T] {
	w := &Waiter[T]{Call: call, woken: make(chan struct{}, 1)}
	w.place = q.waiters.PushBack(w)
	return w
}

// Front returns the oldest waiter, or nil.
func (q *Queue[T]) Front() *Waiter[T] { return waiterAt[T](q.waiters.Front()) }

// Dismiss ends the wait of w, which is queued, with err. Nil admits it.
func (q *Queue[T]) Dismiss(w *Waiter[T], err error) {
	first := w == q.Front()
	q.waiters.Remove(w.place)
	if w.lane != nil {
		w.lane.remove(w.lanePlace)
	}
	w.place, w.err = nil, err
	w.Wake()
	if first && q.FrontKeepsTime {
		q.WakeFront()
	}
}

// WakeFront has the oldest waiter ask again how long to sleep.
func (q *Queue[T]) WakeFront() {
	if w := q.Front(); w != nil {
		w.Wake()
	}
}

func waiterAt[T any](place *list.Element) *Waiter[T] {
	if place == nil {
		return nil
	}
	return place.Value.(*Waiter[T])
}

// Queued reports whether w is still in its queue.
func (w *Waiter[T]) Queued() bool { return w.place != nil }

// Err returns why w left its queue. It is nil while w waits, and if w was admitted.
func (w *Waiter[T]) Err() error { return w.err }

// Lane returns the lane of w in a [Fair].
func (w *Waiter[T]) Lane() *Lane { return w.lane }

// Next returns the waiter behind w, or nil.
func (w *Waiter[T]) Next() *Waiter[T] { return waiterAt[T](w.place.Next()) }

// Wake ends the current or next sleep of w.
func (w *Waiter[T]) Wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// sleep returns when w is woken, ctx is done or draining, or d, unless 0, has passed.
func (w *Waiter[T]) sleep(ctx pipeline.Context, d time.Duration) {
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
	case <-ctx.Draining():
	}
}
