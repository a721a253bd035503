// Package batch works through a sequence of items with a bounded number of workers and bounded memory.
//
// An item that fails waits for its next turn without holding a worker. A failure counts against the
// item only once a later call has succeeded. While none does, the batch takes it for an outage: it
// pauses, and probes the dependency a few times a second, with items from further on and a few that
// were set aside earlier. So bad items are given up within seconds, and an outage loses none.
package batch

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/holdfast/holdfast/internal/check"
)

var (
	// ErrNotStarted is matched by the failure of an item that the operation never got.
	ErrNotStarted = errors.New("batch: the item was never started")
	// ErrOutage is matched by the error of a batch or an item that was given up
	// because no call had succeeded for [Options.MaxOutage]. If fewer than 16 items were
	// failing, only they are given up, and the batch goes on.
	ErrOutage = errors.New("batch: no call has succeeded")
	// ErrAllFailed is matched by the error of a batch that ended by itself with failures and no success.
	ErrAllFailed = errors.New("batch: every item failed")
	// ErrTooManyFailures is matched by the error of a batch that stopped because [Options.MaxHeld] items had failed.
	ErrTooManyFailures = errors.New("batch: too many items failed")
	// ErrUnread is matched by the error of a batch that stopped before the end of its sequence. The
	// last [Failure] is then that of the last item which was read.
	ErrUnread = errors.New("batch: the rest of the sequence was not read")
)

// Failure is an item that was not done.
type Failure[T any] struct {
	Item T
	// Index is the item's place in the sequence, from 0.
	Index int
	// Err matches the item's last error, and the reason if the batch stopped first.
	Err error
	// Attempts counts the calls of the operation with the item. If it is 0, Err matches [ErrNotStarted].
	Attempts int
}

// Run calls op for each item, several at a time and in no fixed order. Each item that it reads is either
// done or among the failures, once. Those are in the order of the sequence.
//
// The error is nil if the batch ran to its end and not every item failed, so check the failures too. Otherwise it
// matches [ErrAllFailed], [ErrOutage], [ErrTooManyFailures], the error of ctx, or [outcome.ErrDrained].
//
// An item is tried again unless its error is the caller's fault, as with retry.Permanent, is marked as an answer, or
// matches [outcome.ErrUnknown], or unless op has said that it must not be repeated; see pipeline.SetRepeatable.
// A local rejection costs the item no attempt.
//
// A batch that stops early waits for the calls in flight. It lists the rest of the sequence as never started, for at most a
// second and [Options.MaxHeld] items; beyond that its error also matches [ErrUnread].
//
// The sequence runs on the caller's goroutine. It may block, but Run cannot return while it does, so it must end
// when ctx is done or draining, as that of [FromChannel] does. A panic in op, a hook or the sequence cancels the
// calls in flight, and reaches the caller once they have ended.
func Run[T any](ctx context.Context, items iter.Seq[T], op func(context.Context, T) error, opts Options) ([]Failure[T], error) {
	var bulk operation[T]
	if op != nil {
		bulk = func(ctx context.Context, one []T) ([]error, error) { return nil, op(ctx, one[0]) }
	}
	return RunBulk(ctx, items, 1, bulk, opts)
}

// RunBulk is [Run] for an API that takes up to size items in one call.
//
// If the call fails as a whole, op returns an error, and its slice is ignored. Otherwise it returns one error for
// each item, nil for those that are done, or a nil slice if all are. Only the items that failed are sent again, and
// the pipeline sees such a call as a success. A call that keeps failing as a whole is split, to find the bad items.
//
// A call waits at most 50 milliseconds for the sequence to fill it.
func RunBulk[T any](ctx context.Context, items iter.Seq[T], size int, op func(context.Context, []T) ([]error, error), opts Options) ([]Failure[T], error) {
	var p check.Problems
	if ctx == nil {
		p.Addf("ctx", "is nil")
	}
	if items == nil {
		p.Addf("items", "is nil")
	}
	if op == nil {
		p.Addf("op", "is nil")
	}
	p.AtLeast("size", size, 1)
	if err := errors.Join(p.Err(), opts.Validate()); err != nil {
		return nil, fmt.Errorf("batch: %w", err)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newScheduler(ctx, cancel, op, size, opts.withDefaults())
	go s.run()
	rest := s.feed(items)
	if s.crash != nil {
		s.crash.raise(s.env)
	}
	return s.finish(rest)
}
