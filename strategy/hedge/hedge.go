// Package hedge starts another call beside one that is slow, and takes the first
// good answer. Use it only for calls that are safe to make twice at once.
//
// The first outcome that is not handled wins. The other attempts are cancelled
// and awaited, and their results discarded. A handled outcome starts the next
// hedge at once. A rejection or a cancellation says nothing of the dependency,
// so it never beats another attempt. A budget keeps hedges from multiplying the
// load on a dependency that is slow for everyone, and [Postpone] delays them for
// one that has asked for a pause.
//
// Each attempt runs on a goroutine of its own, and its context is cancelled when
// the strategy returns: make a result that needs it longer with
// [pipeline.Outlive].
package hedge

import (
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/budget"
)

// OnHedging is the event that precedes each hedge. It is Warning.
const OnHedging = "OnHedging"

// New returns a hedge strategy. [pipeline.New] reports invalid options.
//
// The context and Repeatable are checked again after OnHedging, so an announced hedge may never start.
// After the budget refuses a hedge, it is asked again only after a handled outcome. One handled result
// is kept, undiscarded, until the race ends, in case nothing better comes.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	opts.ShouldHandle = loop.OrFailures(opts.ShouldHandle)
	if opts.Budget == nil && !opts.Unbudgeted {
		opts.Budget = budget.New(BudgetDefaults())
	}
	return &strategy[T]{Options: opts, recent: newQuantile(opts.Quantile)}
}

type strategy[T any] struct {
	Options[T]
	recent *quantile // nil without a Quantile
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	if s.Budget != nil {
		s.Budget.Deposit(ctx)
	}
	most := 1 + min(max(s.MaxHedgedAttempts, 0), maxHedges) // A wrapper may have skipped Validate.
	r := race[T]{
		opts: &s.Options, recent: s.recent, ctx: ctx, next: next, rivals: new(pipeline.Race),
		attempts: make([]attempt[T], 0, most), signals: make(chan signal, 3*most),
	}
	defer r.release()

	winner := r.run()
	r.stop()
	r.learn(winner)
	r.reportLosers()
	r.raise()
	if winner != nil {
		return r.takeOutcome(winner)
	}
	return r.giveUp()
}
