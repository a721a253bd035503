package keyed

import (
	"strings"

	"github.com/holdfast/holdfast/pipeline"
)

// owner is the endpoint that an entry is kept for, if any.
type owner struct{ hasLeft func() bool }

func (o *owner) isGone() bool { return o != nil && o.hasLeft != nil && o.hasLeft() }

// Follow lets e go once the endpoint chosen for ctx has left its pool, if e's key is that endpoint's
// name or ends in a space and the name. No call would come to clear a failure there.
func (e *Entry[V]) Follow(ctx pipeline.Context) {
	if old := e.owner.Load(); e.Shared() || old != nil && !old.isGone() {
		return
	}
	var o owner
	if c := pipeline.ChoiceOf(ctx); c != nil && (e.key == Bounded(c.Endpoint) || strings.HasSuffix(e.key, " "+c.Endpoint)) {
		o.hasLeft = c.HasLeft
	}
	e.owner.Store(&o)
}

// forget removes e if its endpoint has left and its state can go, and reports whether it did. The caller holds mu.
func (t *Table[V]) forget(e *Entry[V]) bool {
	if e == nil || e.users > 0 || !e.owner.Load().isGone() || t.drop != nil && !t.drop(&e.State) {
		return false
	}
	t.unused.remove(e)
	delete(t.entries, e.key)
	return true
}

// sweep forgets every entry that it can. The caller holds mu.
func (t *Table[V]) sweep() {
	for _, e := range t.entries {
		t.forget(e)
	}
}
