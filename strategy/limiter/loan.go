package limiter

import (
	"context"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/pipeline"
)

// loan lets the calls that an operation makes through its own adaptive limit take turns on its permit.
// If they queued for others, operations that had all the permits would wait for each other, and look like an overload.
type loan struct {
	state *adaptiveState
	taken chan struct{} // has room for one borrower
	ended chan struct{} // is closed when the operation has returned
}

type loanKey struct{ state *adaptiveState }

func newLoan(s *adaptiveState) *loan {
	return &loan{state: s, taken: make(chan struct{}, 1), ended: make(chan struct{})}
}

// offer returns the context for the operation, and the function that ends the offer.
func (l *loan) offer(ctx pipeline.Context) (_ pipeline.Context, end func()) {
	return ctx.WithContext(context.WithValue(ctx.Context, loanKey{l.state}, l)), func() { close(l.ended) }
}

// borrow gives a call the permit of the operation that it is in. It reports false if the call must ask s for its own.
func (s *adaptiveState) borrow(ctx pipeline.Context, permit *Permit) (borrowed bool, err error) {
	l, ok := ctx.Value(loanKey{s}).(*loan)
	if !ok || noWait(ctx) != nil || l.hasEnded() {
		return false, nil
	}
	select {
	case l.taken <- struct{}{}: // A free permit comes before a drain.
	default:
		select {
		case l.taken <- struct{}{}:
		case <-l.ended:
			return false, nil
		case <-ctx.Done():
			return false, loop.NotStarted(ctx, nil)
		case <-ctx.Draining():
			return false, loop.Drained(ctx, nil)
		}
	}
	*permit = NewPermit(func(Result) { <-l.taken })
	return true, nil
}

func (l *loan) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}
