package cache

import "context"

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
