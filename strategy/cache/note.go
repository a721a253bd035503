package cache

import (
	"context"
	"sync/atomic"
	"time"
)

// note is what a context tells the caches that it reaches. It asks for an [Info], or else says that
// the context is that of a call for a value. Only the nearest can ask, so a nested cache changes no Info.
type note struct {
	info *infoSlot

	store  *Store
	id     valueID
	flight *flight // nil if the call passes the cache by

	outer *note
}

type noteKey struct{}

func noteOf(ctx context.Context) *note {
	n, _ := ctx.Value(noteKey{}).(*note)
	return n
}

func withNote(ctx context.Context, n *note) context.Context {
	n.outer = noteOf(ctx)
	return context.WithValue(ctx, noteKey{}, n)
}

// dependOn tells each call that ctx is inside that it has used a stale value, which may be replaced after d.
// What the call makes of that value is then fresh only for as long.
func dependOn(ctx context.Context, d time.Duration) {
	d = max(d, 1)
	for n := noteOf(ctx); n != nil; n = n.outer {
		if n.flight != nil {
			lower(&n.flight.renewAfter, int64(d))
		}
	}
}

// lower sets v to n, unless it has a smaller value other than 0.
func lower(v *atomic.Int64, n int64) {
	for old := v.Load(); old == 0 || n < old; old = v.Load() {
		v.CompareAndSwap(old, n)
	}
}
