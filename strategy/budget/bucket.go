package budget

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

const (
	// batch is how many deposits share one lock and one reading of the clock.
	batch = 32
	// slack lets ten deposits of 0.1 buy a token.
	slack = 1e-9
)

// bucket counts from full, so that its zero value is ready for any Capacity.
type bucket struct {
	deposits atomic.Int64 // not yet in balance

	mu      sync.Mutex
	balance float64 // tokens, less Capacity
	settled time.Time
}

func (b *bucket) deposit(ctx pipeline.Context, opts *Options) {
	// Without a Window the age of a deposit is of no account.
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
		if b.balance > 0 {
			b.balance *= math.Exp(-float64(now.Sub(b.settled)) / float64(opts.Window))
		}
		b.settled = now
	}
	if float64(opts.Capacity)+b.balance+slack < n {
		if n > 1 { // Otherwise other failures would spend the rest on a dependency that is timing out.
			b.balance = -float64(opts.Capacity)
		}
		return false
	}
	b.balance -= n
	return true
}

// credit moves the deposits into the balance. The caller holds mu.
func (b *bucket) credit(opts *Options) {
	b.balance = max(b.balance, -float64(opts.Capacity)) + float64(b.deposits.Swap(0))*opts.Ratio
	if opts.Window == 0 {
		b.balance = min(b.balance, 0)
	}
}
