package limiter

import (
	"cmp"
	"container/heap"
	"container/list"
	"context"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
)

const levelCount = int(priority.Critical-priority.Sheddable) + 1

// fairQueue is a queue that also sorts its waiters into lanes, one for each priority and
// tenant. Permits go to the highest priority, and within it to the tenant that holds the fewest.
type fairQueue struct {
	queue
	inFlight int
	tenants  keyed.Table[tenant]
	levels   [levelCount]level
	turns    uint64 // counts the permits handed out
}

// permitPolicy is the policy of a limiter whose permits come back.
type permitPolicy interface {
	policy
	issuer
}

// tenant is the share of a limit that the calls with one name have.
type tenant struct {
	inFlight int
	lastTurn uint64
	lanes    [levelCount]lane
}

// tenantEntry keeps a tenant in the table for as long as a call waits or holds a permit.
type tenantEntry = keyed.Entry[tenant]

// lane holds the waiters of one tenant at one priority, oldest first.
type lane struct {
	waiters list.List
	tenant  *tenant
	level   *level
	index   int // in its level's heap, while it has waiters
}

// level holds the lanes of one priority that have waiters.
type level struct {
	lanes laneHeap
	// longest may lag behind when lanes shrink. The next call to arrive at a longer lane corrects it.
	longest *lane
}

// checkTenants adds the problems of the options Tenant and MaxTenants.
func checkTenants(p *check.Problems, name func(context.Context) string, maxTenants, maxQueue int) {
	p.AtLeast("MaxTenants", maxTenants, 0)
	if name != nil && maxQueue == 0 {
		p.Addf("Tenant", "has no effect without a queue: tenants take turns there")
	}
}

// join returns the tenant of a call. Pass it to take or to enqueue, or else call its Done.
func (q *fairQueue) join(name string, maxTenants int) *tenantEntry {
	return q.tenants.Use(name, cmp.Or(maxTenants, keyed.DefaultMax), nil)
}

// take counts a permit for t.
func (q *fairQueue) take(t *tenantEntry) {
	q.inFlight, q.turns = q.inFlight+1, q.turns+1
	t.State.inFlight, t.State.lastTurn = t.State.inFlight+1, q.turns
	t.State.reorder()
}

// giveBack undoes take, and ends the call's use of t.
func (q *fairQueue) giveBack(t *tenantEntry) {
	q.inFlight--
	t.State.inFlight--
	t.State.reorder()
	t.Done()
}

func (t *tenant) reorder() {
	for i := range t.lanes {
		if l := &t.lanes[i]; l.waiters.Len() > 0 {
			heap.Fix(&l.level.lanes, l.index)
		}
	}
}

// laneOf returns the lane in which a call would wait.
func (q *fairQueue) laneOf(t *tenantEntry, p priority.Level) *lane {
	l := &t.State.lanes[p-priority.Sheddable]
	l.tenant, l.level = &t.State, &q.levels[p-priority.Sheddable]
	l.claimLongest()
	return l
}

// enqueue adds a waiter to the queue and to l.
func (q *fairQueue) enqueue(l *lane) *waiter {
	w := q.push()
	if w.lane, w.lanePlace = l, l.waiters.PushBack(w); l.waiters.Len() == 1 {
		heap.Push(&l.level.lanes, l)
	}
	l.claimLongest()
	return w
}

func (l *lane) claimLongest() {
	if longest := l.level.longest; l.waiters.Len() > 0 && (longest == nil || l.waiters.Len() > longest.waiters.Len()) {
		l.level.longest = l
	}
}

// refuse ends the wait of w with [ErrAtCapacity].
func (q *fairQueue) refuse(w *waiter, why refusal) {
	w.refusal = why
	q.dismiss(w, ErrAtCapacity)
}

// await returns the permit of w, a waiter of p, once it has left the queue. Call it without the lock.
func (q *fairQueue) await(ctx pipeline.Context, w *waiter, p permitPolicy) (Permit, error) {
	if err := q.wait(ctx, w, p); err != nil {
		if w.err != nil { // Otherwise it was admitted, and takeBack has done this.
			w.admission.tenant.Done()
		}
		return Permit{refusal: w.refusal}, err
	}
	return Permit{issuer: p, token: w.admission}, nil
}

// nextLane returns the lane whose turn it is. Somebody must be waiting.
func (q *fairQueue) nextLane() *lane {
	i := levelCount - 1
	for len(q.levels[i].lanes) == 0 {
		i--
	}
	return q.levels[i].lanes[0]
}

// outranks reports whether the queue is mostly not of l's making: calls wait at a lower
// priority, or far more wait in another lane.
func (q *fairQueue) outranks(l *lane) bool {
	below := q.laneBelow(l)
	return below != nil && (below.level != l.level || below.waiters.Len() > 3*(l.waiters.Len()+1))
}

// laneBelow returns the lane that must make room for a newcomer to own, or nil. That is the
// longest of the lowest priority, if that priority is lower or that lane would still be as long.
func (q *fairQueue) laneBelow(own *lane) *lane {
	for i := range q.levels {
		switch l := &q.levels[i]; {
		case l == own.level:
			if l.longest != nil && l.longest.waiters.Len() > own.waiters.Len()+1 {
				return l.longest
			}
			return nil
		case l.longest != nil:
			return l.longest
		}
	}
	return nil
}

func (l *lane) oldest() *waiter { return waiterAt(l.waiters.Front()) }
func (l *lane) newest() *waiter { return waiterAt(l.waiters.Back()) }

func (l *lane) remove(w *waiter) {
	if l.waiters.Remove(w.lanePlace); l.waiters.Len() > 0 {
		return
	}
	level := l.level
	if heap.Remove(&level.lanes, l.index); level.longest != l {
		return
	}
	if level.longest = nil; len(level.lanes) > 0 {
		level.longest = level.lanes[len(level.lanes)-1]
	}
}

// laneHeap has first the lane whose tenant holds the fewest permits, and among equals the
// one that has gone longest without a turn.
type laneHeap []*lane

func (h laneHeap) Len() int { return len(h) }

func (h laneHeap) Less(i, j int) bool {
	a, b := h[i].tenant, h[j].tenant
	return cmp.Or(cmp.Compare(a.inFlight, b.inFlight), cmp.Compare(a.lastTurn, b.lastTurn)) < 0
}

func (h laneHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *laneHeap) Push(x any) {
	l := x.(*lane)
	l.index, *h = len(*h), append(*h, l)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return l
}
