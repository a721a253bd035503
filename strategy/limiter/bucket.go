package limiter

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// forever is longer than any wait, and can still be added to a stopwatch's reading.
const forever = time.Duration(1 << 62)

// bucket is the state of one key of a [Rate].
//
// A queued call reserves nothing, because [rate.Reservation.Cancel] gives a token
// back only in part when others were reserved after it. The call at the front
// alone sets a timer, and a token is taken once it is due.
type bucket struct {
	queue
	owner  *Rate // nil until the first call
	key    keyHash
	opts   *RateOptions
	watch  clock.Stopwatch
	at     time.Duration // the reading up to which tokens have been handed out
	tokens *rate.Limiter
}

// enter takes a token, or else returns a place in the queue or a refusal.
func (b *bucket) enter(ctx pipeline.Context, owner *Rate, key string) (*waiter, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner == nil {
		b.start(ctx, owner, key)
	}
	b.advance()
	if b.len() == 0 && b.tokens.AllowN(b.time(), 1) {
		return nil, nil
	}

	turn, longest := b.until(b.len()+1), cmp.Or(b.opts.MaxWait, forever)
	if b.len() >= b.opts.MaxQueue || turn > longest {
		return nil, tooLate(turn, time.Time{})
	}
	var binding time.Time
	if deadline, ok := ctx.Deadline(); ok {
		// A turn at the deadline itself is too late.
		if left := max(deadline.Sub(ctx.Clock().Now()), 0) - 1; left < longest {
			longest, binding = left, deadline
		}
	}
	if turn > longest {
		return nil, tooLate(turn, binding)
	}
	w := b.push()
	w.watch, w.giveUp, w.deadline = b.watch, b.at+longest, binding
	return w, nil
}

// start gives b its whole burst, or what key had left when it was last dropped.
func (b *bucket) start(ctx pipeline.Context, owner *Rate, key string) {
	b.owner, b.key, b.watch, b.frontKeepsTime = owner, hashOf(key), clock.Start(ctx.Clock()), true
	b.opts, _ = owner.settings.Load()
	b.tokens = rate.NewLimiter(b.opts.perSecond(), b.opts.burst())
	if left, ok := owner.dropped.take(b.key); ok {
		// Package rate cannot set the tokens, so they are earned from empty in the second before.
		before := b.time().Add(-time.Second)
		b.tokens.ReserveN(before, b.opts.burst())
		b.tokens.SetLimitAt(before, rate.Limit(left))
		b.tokens.SetLimitAt(b.time(), b.opts.perSecond())
	}
}

// tooLate refuses a call whose turn is too far off. The deadline is zero unless it is
// the reason.
func tooLate(turn time.Duration, deadline time.Time) error {
	err := outcome.WithRetryAfter(ErrRateLimited, turn)
	if deadline.IsZero() {
		return err
	}
	return &outcome.NoTimeError{Delay: turn, Deadline: deadline, Err: err}
}

func (b *bucket) serve(w *waiter) time.Duration {
	if b.advance(); w == b.front() {
		return max(b.until(1), 1)
	}
	return 0
}

// takeBack does nothing, since a token cannot be given back.
func (*bucket) takeBack(*waiter) {}

// advance brings b up to the present and to the owner's options.
func (b *bucket) advance() {
	now := max(b.watch.Elapsed(), b.at)
	// Each token is taken as of when it fell due, so a late timer does not lower the rate.
	for b.len() > 0 {
		due := b.at + b.until(1)
		if due > now {
			break
		}
		b.at = due
		b.tokens.ReserveN(b.time(), 1)
		b.dismiss(b.front(), nil)
	}
	b.at = now
	if opts, _ := b.owner.settings.Load(); opts != b.opts {
		b.configure(opts)
	}
}

func (b *bucket) configure(opts *RateOptions) {
	b.opts = opts
	b.tokens.SetLimitAt(b.time(), opts.perSecond())
	b.tokens.SetBurstAt(b.time(), opts.burst())
	for w, ahead := b.front(), 0; w != nil; {
		next := w.next()
		if turn := b.until(ahead + 1); b.at+turn > w.giveUp {
			b.dismiss(w, tooLate(turn, w.deadline))
		} else {
			ahead++
		}
		w = next
	}
	b.wakeFront()
}

// until returns the time from b.at to the nth token.
func (b *bucket) until(n int) time.Duration {
	missing := max(float64(n)-b.tokens.TokensAt(b.time()), 0)
	return time.Duration(min(math.Round(missing*float64(b.opts.Period)/float64(b.opts.Limit)), float64(forever)))
}

// time is b.at for package rate, which only subtracts one time from another.
func (b *bucket) time() time.Time { return time.Time{}.Add(b.at) }

func (b *bucket) refresh() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner != nil {
		b.advance()
	}
}

// retire hands what b has spent to the owner's ledger, so that the table can always drop b.
func (b *bucket) retire() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner == nil {
		return true
	}
	if b.advance(); b.until(b.opts.burst()) > 0 {
		b.owner.dropped.put(b, b.tokens.TokensAt(b.time()))
	}
	return true
}
