// Package bucket has the token buckets of a rate limiter, one for each key, with their queues,
// debts and pauses.
package bucket

import (
	"context"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

// Config is the settings of a [Set]. The numbers are those of the rate limiter's options, except
// that Burst has no default.
type Config struct {
	Limit, Burst, MaxQueue, MaxKeys int
	Period, MaxWait                 time.Duration

	Refusal   error                        // for a call whose turn is too far off
	CheckCost func(cost int) error         // fails for a cost that can never be paid
	NoWait    func(pipeline.Context) error // fails for a call that may not wait
}

// earnedIn returns the tokens that come in d.
func (c *Config) earnedIn(d time.Duration) float64 {
	return float64(d) * float64(c.Limit) / float64(c.Period)
}

// timeToEarn returns how long it takes for that many tokens to come.
func (c *Config) timeToEarn(tokens float64) time.Duration {
	if tokens <= 0 {
		return 0
	}
	return time.Duration(min(math.Round(tokens*float64(c.Period)/float64(c.Limit)), float64(queue.Forever)))
}

// Set is the buckets of all keys. It is safe for concurrent use. Until it has a valid [Config], it may only be read.
type Set struct {
	config    atomic.Pointer[Config]
	buckets   keyed.Table[bucket]
	dropped   ledger
	time      timeline
	pausedAll atomic.Pointer[pause] // what a key takes over when it is first used
	wasPaused atomic.Bool
}

// Keys should give s its keys, so that it lists none that must not be shown.
func (s *Set) Keys() *pipeline.KeySource { return &s.buckets.Keys }

// Call is one call's claim to tokens.
type Call struct {
	Key  string
	Cost int
	// OfEndpoint says that the bucket is one endpoint's, so another endpoint is better than waiting out its pause.
	OfEndpoint bool

	began, waited, deadline time.Duration // Taking the tokens sets these.
}

// Configure replaces the settings, and refuses the queued calls whose turns would now come too late.
func (s *Set) Configure(c *Config) {
	s.config.Store(c)
	for _, b := range s.buckets.All() {
		b.change(func(*bucket) {})
	}
	s.dropped.refresh()
}

// Take returns nil once call has its tokens, after a wait if need be.
func (s *Set) Take(ctx pipeline.Context, call *Call) error {
	s.time.follow(ctx)
	e := s.use(call.Key)
	defer e.Done()
	return e.State.take(ctx, s, call, false)
}

// Earmark is the tokens of a call that still waits for other limiters. They keep their room in the
// bucket, or else such calls could start in a burst beyond the limit. The zero Earmark has none.
type Earmark struct {
	entry *keyed.Entry[bucket]
	call  *Call
}

// Earmark is [Set.Take] for a call that cannot start yet. Call End on the result.
func (s *Set) Earmark(ctx pipeline.Context, call *Call) (m Earmark, err error) {
	s.time.follow(ctx)
	e := s.use(call.Key)
	defer func() {
		if m.entry == nil {
			e.Done()
		}
	}()
	if err := e.State.take(ctx, s, call, true); err != nil {
		return Earmark{}, err
	}
	return Earmark{e, call}, nil
}

// Paused reports whether a pause has begun since the call got its tokens, and its spread is not over.
func (m *Earmark) Paused() bool {
	if m.entry == nil || !m.entry.State.owner.wasPaused.Load() {
		return false
	}
	b := &m.entry.State
	b.mu.Lock()
	defer b.mu.Unlock()
	return m.call.began < b.pause.end && b.owner.time.now() < b.pause.spreadEnd
}

// End spends the tokens or gives them back, and reports whether there were any.
func (m *Earmark) End(spent bool) bool {
	if m.entry == nil {
		return false
	}
	m.entry.State.change(func(b *bucket) {
		if spent {
			b.earmarked -= float64(m.call.Cost)
			b.endSaving(m.call.Cost)
		} else {
			b.undo(order{cost: m.call.Cost, earmark: true})
		}
	})
	m.entry.Done()
	m.entry = nil
	return true
}

// Finish takes how a call ended, which shows how much time queued calls need for their answers.
func (s *Set) Finish(call Call, kind outcome.Kind) {
	if call.waited > 0 {
		s.change(call.Key, func(b *bucket) {
			b.answerTime.learn(call, kind, b.at)
			b.patience.learn(call, kind, b.at)
		})
	}
}

// Refund gives back the tokens of a call that never began.
func (s *Set) Refund(call Call) {
	s.change(call.Key, func(b *bucket) { b.undo(order{cost: call.Cost}) })
}

// NoteRefund remembers, up to a burst, tokens that went back for a call whose caller may still settle it.
func (s *Set) NoteRefund(call Call) {
	s.change(call.Key, func(b *bucket) { b.refunded += max(min(call.Cost, b.opts.Burst-b.refunded), 0) })
}

// TakeRefunded forgets up to limit of the tokens noted for key, and returns how many.
func (s *Set) TakeRefunded(ctx context.Context, key string, limit int) (n int) {
	s.time.borrow(ctx)
	s.change(key, func(b *bucket) {
		n = min(limit, b.refunded)
		b.refunded -= n
	})
	return n
}

// MaxKeys returns that of the [Config].
func (s *Set) MaxKeys() int { return s.config.Load().MaxKeys }

// Settle gives key a refund. One below 0 is a charge.
func (s *Set) Settle(ctx context.Context, key string, refund int) {
	s.time.borrow(ctx)
	s.change(key, func(b *bucket) { b.add(b.observed.settle(float64(refund))) })
}

// Observe takes a dependency's report. With a reset, key may spend remaining until then.
// Without one, its tokens fall to usable.
func (s *Set) Observe(ctx context.Context, key string, remaining int, usable float64, reset time.Duration) {
	s.time.borrow(ctx)
	s.change(key, func(b *bucket) { b.observe(remaining, usable, reset) })
}

// Pause lets no call of key start for d, and reports whether key was not paused before.
func (s *Set) Pause(ctx context.Context, key string, d time.Duration) (began bool) {
	s.time.borrow(ctx)
	s.wasPaused.Store(true)
	s.change(key, func(b *bucket) {
		began = b.pause.left(b.at) == 0
		b.addPause(newPause(b.at, d))
	})
	return began
}

// PauseAll is [Set.Pause] for every key, those that have yet to be used included.
func (s *Set) PauseAll(ctx context.Context, d time.Duration) (began bool) {
	s.time.borrow(ctx)
	s.wasPaused.Store(true)
	now := s.time.now()
	p, before := newPause(now, d), s.pausedAll.Load()
	for (before == nil || before.end < p.end) && !s.pausedAll.CompareAndSwap(before, &p) {
		before = s.pausedAll.Load()
	}
	for _, b := range s.buckets.All() {
		b.change(func(b *bucket) { b.addPause(p.staggered(b.key)) })
	}
	return before == nil || before.left(now) == 0
}

// WasPaused reports whether any key has ever been paused.
func (s *Set) WasPaused() bool { return s.wasPaused.Load() }

// Stock is the state of one key, for gauges and snapshots.
type Stock struct {
	Tokens   float64
	Queued   int64
	Paused   time.Duration // what is left of its pause
	Refusing bool          // It has refused a call in the last few seconds.
}

// All returns the stock of each key, as [keyed.Table.All] chooses them.
func (s *Set) All() (list []Stock) {
	for _, b := range s.buckets.All() {
		list = append(list, b.stock(s))
	}
	return list
}

// Listed gives each key with its stock, as [keyed.Table.Listed] chooses them.
func (s *Set) Listed(hasKeys bool) iter.Seq2[string, Stock] {
	return func(yield func(string, Stock) bool) {
		s.buckets.Listed(hasKeys)(func(key string, b *bucket) bool { return yield(key, b.stock(s)) })
	}
}

// Find returns the stock of key, if it has a bucket.
func (s *Set) Find(key string) (Stock, bool) {
	if b := s.buckets.Find(key); b != nil {
		return b.stock(s), true
	}
	return Stock{}, false
}

// use returns the entry of key. Call its Done.
func (s *Set) use(key string) *keyed.Entry[bucket] {
	return s.buckets.UseOwn(key, s.config.Load().MaxKeys, (*bucket).retire)
}

func (s *Set) change(key string, f func(*bucket)) {
	e := s.use(key)
	defer e.Done()
	e.State.mu.Lock()
	e.State.start(s, key)
	e.State.mu.Unlock()
	e.State.change(f)
}
