// Package budget bounds the extra calls that retries and hedges make.
//
// A [Budget] is a bucket of tokens. Each extra call takes one, and ordinary
// traffic earns them back, so a failing dependency sees little more than the
// load that it would see anyway. Each [pipeline.Route] spends only what it has
// earned itself. Pipelines of any type can share one: set it as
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
	accounts keyed.Table[account]
}

// maxRoutes bounds the routes of one key. A new one replaces the least recently used.
const maxRoutes = 100

// account has the tokens of one key. An extra call is paid for twice: by its route, so that it cannot spend
// what other routes have earned, and by the key, so that more routes do not make more tokens.
type account struct {
	all    bucket
	routes keyed.Table[bucket]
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

// Capacity returns the tokens of a full budget, which is the most extra calls that one execution can count on.
func (b *Budget) Capacity() int {
	opts, _ := b.settings.Load()
	return opts.Capacity
}

// Configure replaces the options, if they are valid. Spent tokens stay spent,
// and earlier deposits keep their worth. A smaller Capacity leaves no debt.
func (b *Budget) Configure(opts Options) error {
	if old, err := b.settings.Load(); err == nil {
		for _, a := range b.accounts.All() {
			for _, each := range append(a.routes.All(), &a.all) {
				each.mu.Lock()
				each.credit(each.deposits.Swap(0), old)
				each.mu.Unlock()
			}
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
func (b *Budget) WithdrawAfter(ctx pipeline.Context, kind outcome.Kind) (paid bool) {
	b.use(ctx, func(all, route *bucket, opts *Options) {
		cost := opts.cost(kind)
		if !route.take(ctx, opts, cost) {
			return
		}
		paid = all.take(ctx, opts, cost)
		if !paid {
			route.take(ctx, opts, -cost)
		}
	})
	return paid
}

// RefundAfter gives back what [Budget.WithdrawAfter] took for the same kind.
func (b *Budget) RefundAfter(ctx pipeline.Context, kind outcome.Kind) {
	b.use(ctx, func(all, route *bucket, opts *Options) {
		all.take(ctx, opts, -opts.cost(kind))
		route.take(ctx, opts, -opts.cost(kind))
	})
}

// Reward earns TimeoutCost tokens, for a retry after a timeout that was answered promptly. That shows that the
// dependency has no queue, so the retry pays for another. It does nothing unless TimeoutCost is above 1.
func (b *Budget) Reward(ctx pipeline.Context) {
	if opts, err := b.settings.Load(); err == nil && opts.TimeoutCost > 1 {
		b.RefundAfter(ctx, outcome.KindTimedOut)
	}
}

// Waste records that a call has failed after that many retries. Each leaves its route a debt of WasteCost tokens.
func (b *Budget) Waste(ctx pipeline.Context, retries int) {
	b.use(ctx, func(_, route *bucket, opts *Options) {
		route.owe(ctx, opts, float64(max(retries, 0))*float64(opts.WasteCost))
	})
}

// Deposit earns Ratio tokens.
func (b *Budget) Deposit(ctx pipeline.Context) {
	b.use(ctx, func(all, route *bucket, opts *Options) {
		all.deposit(ctx, opts)
		route.deposit(ctx, opts)
	})
}

// use calls f with the buckets of a call's key and route, unless the options are invalid.
func (b *Budget) use(ctx pipeline.Context, f func(all, route *bucket, opts *Options)) {
	opts, err := b.settings.Load()
	if err != nil {
		return
	}
	key := b.accounts.Touch(b.accounts.Keys.Of(ctx, opts.Key), opts.MaxKeys)
	f(&key.all, key.routes.Touch(pipeline.Route(ctx.Context), maxRoutes), opts)
}
