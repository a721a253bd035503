package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// ErrCycle is matched when the call for a value keeps asking for that same value, directly or through others.
var ErrCycle = errors.New("cache: the call for a value needs that value")

// maxNesting is the most calls for one value that may run inside each other, as they do when
// nested pipelines share a store.
const maxNesting = 3

// nesting counts the calls for a value that ctx is inside.
func (s *Store) nesting(ctx context.Context, id valueID) (calls int) {
	for n := noteOf(ctx); n != nil; n = n.outer {
		if n.store == s && n.id == id {
			calls++
		}
	}
	return calls
}

// reenter makes a call inside another for the same value. It passes the cache by, or it would wait for itself.
func (v *lookup[T]) reenter(nesting int) outcome.Outcome[T] {
	if nesting >= maxNesting {
		// Each level of the cycle may have a retry, and those would multiply.
		pipeline.LimitRepeats(v.ctx, pipeline.RepeatNever, ErrCycle.Error())
		return outcome.Outcome[T]{Err: outcome.Mark(ErrCycle, outcome.KindCallerFault)}
	}
	return v.next.Call(v.ctx.WithContext(withNote(v.ctx.Context, &note{store: v.store, id: v.id})))
}

// waits counts the flights that a flight's call is waiting for. It has its own lock, since they may be of any store.
type waits struct {
	mu sync.Mutex
	on map[*flight]int
}

func (w *waits) add(f *flight, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.on == nil {
		w.on = make(map[*flight]int)
	}
	w.on[f] += n
	if w.on[f] == 0 {
		delete(w.on, f)
	}
}

func (w *waits) list() []*flight {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.on))
}

// countWaits adds n to the waits for f of each call that ctx is inside.
func (f *flight) countWaits(ctx context.Context, n int) {
	for around := noteOf(ctx); around != nil; around = around.outer {
		if around.flight != nil {
			around.flight.waits.add(f, n)
		}
	}
}

// waitsForItself reports whether f is in a cycle. A caller counts its wait before it asks, so
// the last to close a cycle sees it.
func (f *flight) waitsForItself() bool {
	seen := make(map[*flight]bool)
	for todo := f.waits.list(); len(todo) > 0 && !seen[f]; todo = todo[1:] {
		if other := todo[0]; !seen[other] {
			seen[other] = true
			todo = append(todo, other.waits.list()...)
		}
	}
	return seen[f]
}
