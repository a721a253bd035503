// Package keyed keeps a strategy's state for each of a bounded number of keys.
package keyed

import (
	"cmp"
	"context"
	"crypto/sha256"
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
)

const (
	// DefaultMax is the usual bound on the number of keys.
	DefaultMax = 1024
	// maxKeyLen bounds a stored key. A longer one ends in its hash.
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

// Table keeps a V for each key. The empty key has one that costs no lookup and is
// never dropped. The zero Table is empty, and each V starts as its zero value.
type Table[V any] struct {
	// Keys should give the table its keys, so that it lists none that must not be shown.
	Keys pipeline.KeySource

	shared     Entry[V]
	sharedUsed atomic.Bool

	mu      sync.Mutex
	entries map[string]*Entry[V]
	unused  lru[V]
	// These come from the latest use, so that Done can bring the table back within its limit.
	limit int
	drop  func(*V) bool
}

// Entry is the state of one key.
type Entry[V any] struct {
	State V

	table        *Table[V] // nil in the shared entry
	key          string
	fingerprint  string // is listed in place of the key, unless empty
	users        int
	owner        atomic.Pointer[owner] // nil until [Entry.Follow]
	older, newer *Entry[V]             // its neighbours while it has no users
}

// Use returns key's entry, which stays in the table until Done. At limit keys, it removes an unused entry for
// which drop returns true. If there is none, key shares the entry of the empty key.
//
// Drop runs under the table's lock. If it is nil, any state can go.
func (t *Table[V]) Use(key string, limit int, drop func(*V) bool) *Entry[V] {
	if e := t.TryUse(key, limit, drop); e != nil {
		return e
	}
	return t.useShared()
}

// TryUse is [Table.Use], but returns nil if there is no room for key.
func (t *Table[V]) TryUse(key string, limit int, drop func(*V) bool) *Entry[V] {
	return t.use(key, limit, drop, false)
}

// UseOwn is [Table.Use] for a key that must never share. The table passes its limit
// for as long as more keys than that are in use, so drop must let every state go.
func (t *Table[V]) UseOwn(key string, limit int, drop func(*V) bool) *Entry[V] {
	return t.use(key, limit, drop, true)
}

// Touch returns key's state as the most recently used, and drops the least recently used to make room. Nothing
// keeps that state in the table, so it suits a brief change that may be lost with it.
func (t *Table[V]) Touch(key string, limit int) *V {
	if key == "" {
		return &t.useShared().State
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.take(key, limit, nil, true)
	t.giveBack(e)
	return &e.State
}

func (t *Table[V]) use(key string, limit int, drop func(*V) bool, own bool) *Entry[V] {
	if key == "" {
		return t.useShared()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.take(key, limit, drop, own)
}

// take begins a use. The caller holds mu.
func (t *Table[V]) take(whole string, limit int, drop func(*V) bool, own bool) *Entry[V] {
	key := Bounded(whole)
	t.limit, t.drop = limit, drop
	e := t.entries[key]
	if e == nil {
		if fits := t.shrinkTo(limit - 1); !fits && !own {
			return nil
		}
		if t.entries == nil {
			t.entries = make(map[string]*Entry[V])
		}
		t.forget(t.unused.oldest)                        // A pool whose endpoints keep changing then stays small, though nobody lists it.
		e = &Entry[V]{table: t, key: strings.Clone(key)} // it may be a slice of a large request
		t.entries[e.key] = e
	} else if e.users == 0 {
		t.unused.remove(e)
	}
	if e.fingerprint == "" { // A key that was held before its first call is not known to be a request's until then.
		if shown := t.Keys.Show(whole); shown != whole {
			e.fingerprint = shown
		}
	}
	e.users++
	return e
}

func (t *Table[V]) useShared() *Entry[V] {
	if !t.sharedUsed.Load() {
		t.sharedUsed.Store(true)
	}
	return &t.shared
}

// Find returns key's state, or nil if it has none. It is not a use: it adds no
// key, and keeps none from being dropped.
func (t *Table[V]) Find(key string) *V {
	if key == "" {
		return &t.shared.State
	}
	key = Bounded(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[key]; e != nil {
		return &e.State
	}
	return nil
}

// Bounded shortens a long key to 256 bytes that end in its hash. Other keys are shorter, so none can collide with
// it.
func Bounded(key string) string {
	if len(key) < maxKeyLen {
		return key
	}
	return hashed(key)
}

func hashed(key string) string {
	sum := sha256.Sum256([]byte(key))
	return key[:maxKeyLen-len(sum)] + string(sum[:])
}

// shrinkTo drops entries, least recently used first, and reports whether at most n are left.
func (t *Table[V]) shrinkTo(n int) bool {
	for kept := 0; len(t.entries) > n; {
		e := t.unused.oldest
		if e == nil || kept == maxScan {
			return false
		}
		t.unused.remove(e)
		if t.drop == nil || t.drop(&e.State) {
			delete(t.entries, e.key)
		} else {
			t.unused.push(e)
			kept++
		}
	}
	return true
}

// Shared reports whether e is the entry of the empty key, and of those without room.
func (e *Entry[V]) Shared() bool { return e.table == nil }

// Done ends one use of e.
func (e *Entry[V]) Done() {
	t := e.table
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.giveBack(e)
}

// giveBack ends a use. The caller holds mu.
func (t *Table[V]) giveBack(e *Entry[V]) {
	if e.users == 0 {
		return // A permit that is released twice must not corrupt the table.
	}
	e.users--
	if e.users == 0 {
		t.unused.push(e)
		t.shrinkTo(t.limit)
	}
}

// All returns every state. The shared one is left out while only keys are in use.
func (t *Table[V]) All() []*V {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	all := make([]*V, 0, len(t.entries)+1)
	if t.sharedUsed.Load() || len(t.entries) == 0 {
		all = append(all, &t.shared.State)
	}
	for _, e := range t.entries {
		all = append(all, &e.State)
	}
	return all
}

// Listed yields each stored key, as it may be shown, and its state, outside the lock. With hasKeys it
// skips the empty key until that is used, so that nobody mistakes its state for that of all calls.
func (t *Table[V]) Listed(hasKeys bool) iter.Seq2[string, *V] {
	return func(yield func(string, *V) bool) {
		if (!hasKeys || t.sharedUsed.Load()) && !yield("", &t.shared.State) {
			return
		}
		t.mu.Lock()
		t.sweep()
		states := make(map[string]*V, len(t.entries))
		for _, e := range t.entries {
			states[cmp.Or(e.fingerprint, e.key)] = &e.State
		}
		t.mu.Unlock()
		for key, state := range states {
			if !yield(key, state) {
				return
			}
		}
	}
}

// UseListed is [Table.Use] for a key from [Table.Listed]. It returns nil if that has been dropped.
func (t *Table[V]) UseListed(key string) *Entry[V] {
	if key == "" {
		return &t.shared
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.listedAs(key)
	if e == nil {
		return nil
	}
	if e.users == 0 {
		t.unused.remove(e)
	}
	e.users++
	return e
}

// listedAs prefers a fingerprint, since a client could send another's as its own key. The caller holds mu.
func (t *Table[V]) listedAs(key string) *Entry[V] {
	for _, e := range t.entries {
		if e.fingerprint == key {
			return e
		}
	}
	return t.entries[key]
}

// Keys returns e's key, which [Bounded] may have shortened, and what [Table.Listed] gives for it.
func (e *Entry[V]) Keys() (stored, listed string) {
	if e.table == nil {
		return "", ""
	}
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	return e.key, cmp.Or(e.fingerprint, e.key)
}
