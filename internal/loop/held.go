package loop

import (
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Held is a result that a strategy has yet to return or discard. Deferring
// Discard keeps the result from leaking when a predicate, hook or listener panics.
type Held[T any] struct {
	Outcome outcome.Outcome[T]
	owned   bool
}

// Call runs next and holds its outcome.
func (h *Held[T]) Call(ctx pipeline.Context, next pipeline.Next[T]) {
	h.Outcome = next.Call(ctx)
	h.owned = true
}

// Try is Call by [pipeline.Next.Try].
func (h *Held[T]) Try(ctx pipeline.Context, next pipeline.Next[T]) (refused bool) {
	h.Outcome, refused = next.Try(ctx)
	h.owned = true
	return refused
}

// Owned reports whether the outcome has yet to be taken or discarded.
func (h *Held[T]) Owned() bool { return h.owned }

// Take passes the outcome on to the strategy's caller.
func (h *Held[T]) Take() outcome.Outcome[T] {
	h.owned = false
	return h.Outcome
}

// Discard discards the outcome unless it was taken or discarded before, and
// reports whether a discard function took the value.
func (h *Held[T]) Discard(next pipeline.Next[T]) bool {
	if !h.owned {
		return false
	}
	h.owned = false
	return next.Discard(h.Outcome)
}
