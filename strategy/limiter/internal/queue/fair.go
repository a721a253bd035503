package queue

import (
	"cmp"
	"container/heap"
	"container/list"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/priority"
)

const levelCount = int(priority.Critical-priority.Sheddable) + 1

// Fair is a queue that also sorts its waiters into lanes, one for each priority and tenant.
// Permits go to the highest priority, and within it to the tenant that has the fewest.
type Fair[T any] struct {
	Queue[T]
	inFlight int
	tenants  keyed.Table[tenant]
	levels   [levelCount]level
	turns    uint64 // counts the permits handed out
}

// tenant is the share of a limit that the calls with one name have.
type tenant struct {
	inFlight int
	lastTurn uint64
	lanes    [levelCount]Lane
}

// Tenant keeps a tenant in the table for as long as a call waits or has a permit.
type Tenant = keyed.Entry[tenant]

// Lane lists the waiters of one tenant at one priority, oldest first.
type Lane struct {
	waiters list.List
	turn    *list.Element // the oldest waiter that has not been passed over, or nil
	tenant  *tenant
	level   *level
	index   int // in its level's heap, while it has waiters
}

// level has the lanes of one priority that have waiters.
type level struct {
	lanes laneHeap
	// longest may lag behind when lanes shrink. The next call to arrive at a longer lane corrects it.
	longest *Lane
}

// InFlight returns the number of permits that are out.
func (q *Fair[T]) InFlight() int { return q.inFlight }

// Join returns the tenant of a call. Call its Done if the call gets no permit.
func (q *Fair[T]) Join(name string, maxTenants int) *Tenant {
	return q.tenants.Use(name, cmp.Or(maxTenants, keyed.DefaultMax), nil)
}

// Take counts a permit for t.
func (q *Fair[T]) Take(t *Tenant) {
	q.inFlight, q.turns = q.inFlight+1, q.turns+1
	t.State.inFlight, t.State.lastTurn = t.State.inFlight+1, q.turns
	q.reorder(&t.State)
}

// GiveBack undoes Take, and ends the call's use of t.
func (q *Fair[T]) GiveBack(t *Tenant) {
	q.inFlight--
	t.State.inFlight--
	q.reorder(&t.State)
	t.Done()
}

func (q *Fair[T]) reorder(t *tenant) {
	if q.Len() == 0 {
		return
	}
	for i := range t.lanes {
		if l := &t.lanes[i]; l.Len() > 0 {
			heap.Fix(&l.level.lanes, l.index)
		}
	}
}

// LaneOf returns the lane in which a call would wait.
func (q *Fair[T]) LaneOf(t *Tenant, p priority.Level) *Lane {
	l := &t.State.lanes[p-priority.Sheddable]
	l.tenant, l.level = &t.State, &q.levels[p-priority.Sheddable]
	l.claimLongest()
	return l
}

// Enqueue adds a waiter to the queue and to l. Use it in place of Push.
func (q *Fair[T]) Enqueue(l *Lane, call T) *Waiter[T] {
	w := q.Push(call)
	w.lane, w.lanePlace = l, l.waiters.PushBack(w)
	l.turn = cmp.Or(l.turn, w.lanePlace)
	if l.Len() == 1 {
		heap.Push(&l.level.lanes, l)
	}
	l.claimLongest()
	return w
}

// NextLane returns the lane whose turn it is. Somebody must be waiting.
func (q *Fair[T]) NextLane() *Lane {
	i := levelCount - 1
	for len(q.levels[i].lanes) == 0 {
		i--
	}
	return q.levels[i].lanes[0]
}

// LaneBelow returns the lane that must make room for a newcomer to own, or nil. That is the
// longest of the lowest priority, if that priority is lower or that lane would still be as long.
func (q *Fair[T]) LaneBelow(own *Lane) *Lane {
	for i := range q.levels {
		switch l := &q.levels[i]; {
		case l.longest != nil && (l != own.level || l.longest.Len() > own.Len()+1):
			return l.longest
		case l == own.level:
			return nil
		}
	}
	return nil
}

// Choose returns the oldest waiter of l that passOver has never picked, or else the newest of all.
func (q *Fair[T]) Choose(l *Lane, passOver func(*Waiter[T]) bool) *Waiter[T] {
	for l.turn != nil && passOver(waiterAt[T](l.turn)) {
		l.turn = l.turn.Next()
	}
	return waiterAt[T](cmp.Or(l.turn, l.waiters.Back()))
}

// Find returns a waiter that matches, or nil. It is of the highest priority that has one, and the oldest in its lane.
func (q *Fair[T]) Find(match func(*Waiter[T]) bool) *Waiter[T] {
	for i := levelCount - 1; i >= 0; i-- {
		for _, l := range q.levels[i].lanes {
			for place := l.waiters.Front(); place != nil; place = place.Next() {
				if w := waiterAt[T](place); match(w) {
					return w
				}
			}
		}
	}
	return nil
}

// Oldest returns the first waiter of l, or nil.
func (q *Fair[T]) Oldest(l *Lane) *Waiter[T] { return waiterAt[T](l.waiters.Front()) }

// Newest returns the last waiter of l, or nil.
func (q *Fair[T]) Newest(l *Lane) *Waiter[T] { return waiterAt[T](l.waiters.Back()) }

// Len returns the number of waiters in l.
func (l *Lane) Len() int { return l.waiters.Len() }

func (l *Lane) claimLongest() {
	if longest := l.level.longest; l.Len() > 0 && (longest == nil || l.Len() > longest.Len()) {
		l.level.longest = l
	}
}

func (l *Lane) remove(place *list.Element) {
	if l.turn == place {
		l.turn = place.Next()
	}
	l.waiters.Remove(place)
	if l.Len() > 0 {
		return
	}
	level := l.level
	heap.Remove(&level.lanes, l.index)
	if len(level.lanes) == 0 {
		level.longest = nil
	} else if level.longest == l {
		level.longest = level.lanes[len(level.lanes)-1]
	}
}

// laneHeap has first the lane whose tenant has the fewest permits, and among equals the
// one that has gone longest without a turn.
type laneHeap []*Lane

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
	l := x.(*Lane)
	l.index, *h = len(*h), append(*h, l)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return l
}
