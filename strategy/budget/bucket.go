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
	deposits atomic.Int64 // not yet in balance

	mu      sync.Mutex
	balance float64 // tokens, less Capacity
	settled time.Time
	clock   clock.Clock // the clock that settled was read from
}

func (b *bucket) deposit(ctx pipeline.Context, opts *Options) {
	// Without a Window deposits do not fade, so they can be credited later.
	if b.deposits.Add(1) >= batch && opts.Window > 0 {
		b.take(ctx, opts, 0)
	}
}

// take removes n tokens, and reports whether there were that many. A negative n puts tokens back.
func (b *bucket) take(ctx pipeline.Context, opts *Options, n float64) bool {
	var now time.Time
	if opts.Window > 0 {
		now = ctx.Clock().Now()
	}
	b.mu.Lock()
	defer b.mu.Unlock()

	b.credit(opts)
	if opts.Window > 0 && now.After(b.settled) {
		b.balance, b.settled, b.clock = aged(b.balance, now.Sub(b.settled), opts), now, ctx.Clock()
	}
	if float64(opts.Capacity)+b.balance+slack < n {
		if n > 1 { // Empty it, or cheaper retries would keep loading a dependency that is timing out.
			b.balance = -float64(opts.Capacity)
		}
		return false
	}
	b.balance -= n
	return true
}

// credit moves the deposits into the balance. The caller holds mu.
func (b *bucket) credit(opts *Options) {
	b.balance = credited(b.balance, b.deposits.Swap(0), opts)
}

func credited(balance float64, deposits int64, opts *Options) float64 {
	balance = max(balance, -float64(opts.Capacity)) + float64(deposits)*opts.Ratio
	if opts.Window == 0 {
		return min(balance, 0)
	}
	return balance
}

// aged returns what is left of a balance after d. Only what is above Capacity fades.
func aged(balance float64, d time.Duration, opts *Options) float64 {
	if balance <= 0 || d <= 0 {
		return balance
	}
	return balance * math.Exp(-float64(d)/float64(opts.Window))
}
