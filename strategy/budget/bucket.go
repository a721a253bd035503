package budget

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
)

const (
	// batch is how many deposits share one lock and one reading of the clock.
	batch = 32
	// slack absorbs rounding, so that ten deposits of 0.1 buy a token.
	slack = 1e-9
)

// bucket stores its tokens relative to Capacity, so that its zero value is full.
type bucket struct {
	deposits atomic.Int64 // not yet in the ledger

	mu sync.Mutex
	ledger
	settled time.Time
	clock   clock.Clock // the clock that settled was read from
}

type ledger struct {
	balance float64 // tokens, less Capacity
	debt    float64 // what deposits must pay off before they earn tokens
}

func (b *bucket) deposit(ctx pipeline.Context, opts *Options) {
	// Without a Window deposits do not fade, so they can be credited later.
	if b.deposits.Add(1) >= batch && opts.Window > 0 {
		b.take(ctx, opts, 0)
	}
}

// take removes n tokens, and reports whether there were that many. A negative n puts tokens back.
func (b *bucket) take(ctx pipeline.Context, opts *Options, n float64) bool {
	now := opts.now(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(ctx, opts, now)
	if float64(opts.Capacity)+b.balance+slack < n {
		return false
	}
	b.balance -= n
	return true
}

// owe adds n to the debt.
func (b *bucket) owe(ctx pipeline.Context, opts *Options, n float64) {
	now := opts.now(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(ctx, opts, now)
	b.debt += n
}

// now reads the clock only if time matters.
func (o *Options) now(ctx pipeline.Context) time.Time {
	if o.Window == 0 {
		return time.Time{}
	}
	return ctx.Clock().Now()
}

// settle brings the ledger up to now. The caller holds mu.
func (b *bucket) settle(ctx pipeline.Context, opts *Options, now time.Time) {
	b.credit(b.deposits.Swap(0), opts)
	if opts.Window > 0 && now.After(b.settled) {
		b.age(now.Sub(b.settled), opts)
		b.settled, b.clock = now, ctx.Clock()
	}
}

func (l *ledger) credit(deposits int64, opts *Options) {
	earned := float64(deposits) * opts.Ratio
	repaid := min(earned, l.debt)
	l.debt -= repaid
	l.balance = max(l.balance, -float64(opts.Capacity)) + earned - repaid
	if opts.Window == 0 {
		l.balance = min(l.balance, 0)
	}
}

// age lets d pass. The debt fades, and so do the tokens above Capacity.
func (l *ledger) age(d time.Duration, opts *Options) {
	if d <= 0 {
		return
	}
	kept := math.Exp(-float64(d) / float64(opts.Window))
	l.debt *= kept
	if l.balance > 0 {
		l.balance *= kept
	}
}
