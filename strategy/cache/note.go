package cache

import "context"

// note is what a context tells the caches that it reaches. It asks for an [Info], or else says that
// the context is that of a flight's call. Only the nearest can ask, so a nested cache changes no Info.
type note struct {
	info *infoSlot

	store *Store
	id    valueID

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

// isLeading reports whether ctx belongs to a call for that value. Such a call passes the cache by,
// since it would otherwise wait for itself.
func (s *Store) isLeading(ctx context.Context, id valueID) bool {
	for n := noteOf(ctx); n != nil; n = n.outer {
		if n.store == s && n.id == id {
			return true
		}
	}
	return false
}
