// Package keyed keeps a strategy's state for each of a bounded number of keys.
package keyed

import (
	"container/list"
	"context"
	"crypto/sha256"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
)

const (
	// DefaultMax is the usual bound on the number of keys.
	DefaultMax = 1024
	// maxKeyLen bounds a stored key. Longer ones are kept as their hash.
	maxKeyLen = 256
	// maxScan bounds the search for an entry to drop, so that a full table stays quick.
	maxScan = 8
)

// Check adds the problems of the options Key and MaxKeys.
func Check(p *check.Problems, key func(context.Context) string, maxKeys int) {
	if key != nil {
		p.AtLeast("MaxKeys", maxKeys, 1)
	} else {
		p.AtLeast("MaxKeys", maxKeys, 0)
	}
}

// Of returns key(ctx), or "" if key is nil.
func Of(ctx pipeline.Context, key func(context.Context) string) string {
	if key == nil {
		return ""
	}
	return key(ctx.AsContext())
}

// Table holds a V for each key. The empty key, and any key for which there is
// no room, share one V that costs no lookup. The zero Table is empty, and each V
// starts as its zero value.
type Table[V any] struct {
	shared     Entry[V]
	sharedUsed atomic.Bool

	mu      sync.Mutex
	entries map[string]*Entry[V]
	order   list.List // of *Entry[V], least recently used first
}

// Entry is the state of one key.
type Entry[V any] struct {
	State V

	table *Table[V] // nil in the shared entry
	key   string
	users int
	place *list.Element
}

// Use returns key's entry, which stays in the table until Done is called. If
// the table has limit keys, it drops one that is not in use and whose state
// idle says can be forgotten. Idle runs under the table's lock; nil means any.
func (t *Table[V]) Use(key string, limit int, idle func(*V) bool) *Entry[V] {
	if key != "" {
		if e := t.use(key, limit, idle); e != nil {
			return e
		}
	}
	if !t.sharedUsed.Load() {
		t.sharedUsed.Store(true)
	}
	return &t.shared
}

func (t *Table[V]) use(key string, limit int, idle func(*V) bool) *Entry[V] {
	key = bounded(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[key]
	if e == nil {
		if !t.makeRoom(limit, idle) {
			return nil
		}
		if t.entries == nil {
			t.entries = make(map[string]*Entry[V])
		}
		e = &Entry[V]{table: t, key: strings.Clone(key)} // it may be a slice of a large request
		e.place = t.order.PushBack(e)
		t.entries[e.key] = e
	}
	e.users++
	t.order.MoveToBack(e.place)
	return e
}

// Find returns key's state, or nil if it has none. It is not a use: it adds no
// key, and keeps none from being dropped.
func (t *Table[V]) Find(key string) *V {
	if key == "" {
		return &t.shared.State
	}
	key = bounded(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[key]; e != nil {
		return &e.State
	}
	return nil
}

func bounded(key string) string {
	if len(key) <= maxKeyLen {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return string(sum[:])
}

func (t *Table[V]) makeRoom(limit int, idle func(*V) bool) bool {
	for kept := 0; len(t.entries) >= limit; {
		oldest := t.order.Front()
		if oldest == nil || kept == maxScan {
			return false
		}
		if e := oldest.Value.(*Entry[V]); e.users == 0 && (idle == nil || idle(&e.State)) {
			t.order.Remove(oldest)
			delete(t.entries, e.key)
		} else {
			t.order.MoveToBack(oldest)
			kept++
		}
	}
	return true
}

// Shared reports whether e is the entry of the empty key, and of those without room.
func (e *Entry[V]) Shared() bool { return e.table == nil }

// Done ends one use of e.
func (e *Entry[V]) Done() {
	if t := e.table; t != nil {
		t.mu.Lock()
		e.users--
		t.mu.Unlock()
	}
}

// All returns every state. The shared one is left out while only keys are in use.
func (t *Table[V]) All() []*V {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := make([]*V, 0, len(t.entries)+1)
	if t.sharedUsed.Load() || len(t.entries) == 0 {
		all = append(all, &t.shared.State)
	}
	for _, e := range t.entries {
		all = append(all, &e.State)
	}
	return all
}
