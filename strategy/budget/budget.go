// Package budget bounds the extra calls that retries and hedges make.
//
// A [Budget] is a bucket of tokens. Each extra call takes one, and ordinary
// traffic earns them back, so a failing dependency sees little more than the
// load that it would see anyway. Pipelines of any type can share one: set it as
// the Budget in the options of a retry or a hedge.
package budget

import (
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// OnBudgetExhausted is the event of a retry or hedge that its budget refused. It
// is Warning.
const OnBudgetExhausted = "OnBudgetExhausted"

// ErrExhausted is matched by the error of a call that was not retried or hedged
// for lack of budget. It is not a rejection, since an earlier attempt was made.
var ErrExhausted error = exhaustedError{}

type exhaustedError struct{}

func (exhaustedError) Error() string     { return "budget exhausted" }
func (exhaustedError) ErrorType() string { return "budget_exhausted" }

// Budget is a bucket of tokens, or one for each key. It is safe for concurrent
// use. Make one with [New].
type Budget struct {
	settings check.Settings[Options]
	buckets  keyed.Table[bucket]
}

// New returns a full budget. [pipeline.New] reports invalid options, with which
// the budget pays for nothing.
func New(opts Options) *Budget {
	b := new(Budget)
	b.settings.Init(opts)
	return b
}

// Validate reports every invalid field of the budget's options.
func (b *Budget) Validate() error {
	_, err := b.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Spent tokens stay spent,
// and earlier deposits keep their worth. A smaller Capacity leaves no debt.
func (b *Budget) Configure(opts Options) error {
	if old, err := b.settings.Load(); err == nil {
		for _, each := range b.buckets.All() {
			each.mu.Lock()
			each.credit(old)
			each.mu.Unlock()
		}
	}
	return b.settings.Replace(opts)
}

// Withdraw takes one token, and reports whether there was one.
func (b *Budget) Withdraw(ctx pipeline.Context) bool { return b.WithdrawAfter(ctx, outcome.KindFailed) }

// Refund gives back a token that [Budget.Withdraw] took.
func (b *Budget) Refund(ctx pipeline.Context) { b.RefundAfter(ctx, outcome.KindFailed) }

// WithdrawAfter is [Budget.Withdraw] for a retry of a call of the given kind. After a
// timeout it takes TimeoutCost tokens.
func (b *Budget) WithdrawAfter(ctx pipeline.Context, kind outcome.Kind) bool {
	e, opts := b.bucket(ctx)
	if e == nil {
		return false
	}
	defer e.Done()
	return e.State.take(ctx, opts, opts.cost(kind))
}

// RefundAfter gives back what [Budget.WithdrawAfter] took for the same kind.
func (b *Budget) RefundAfter(ctx pipeline.Context, kind outcome.Kind) {
	if e, opts := b.bucket(ctx); e != nil {
		defer e.Done()
		e.State.take(ctx, opts, -opts.cost(kind))
	}
}

// Deposit earns Ratio tokens.
func (b *Budget) Deposit(ctx pipeline.Context) {
	if e, opts := b.bucket(ctx); e != nil {
		defer e.Done()
		e.State.deposit(ctx, opts)
	}
}

// bucket returns nil if the options are invalid.
func (b *Budget) bucket(ctx pipeline.Context) (*keyed.Entry[bucket], *Options) {
	opts, err := b.settings.Load()
	if err != nil {
		return nil, nil
	}
	return b.buckets.Use(keyed.Of(ctx, opts.Key), opts.MaxKeys, nil), opts
}
