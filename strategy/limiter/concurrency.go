package limiter

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/telemetry"
)

// ConcurrencyOptions configure a [Concurrency]. Start from [ConcurrencyDefaults].
type ConcurrencyOptions struct {
	// Limit is the number of calls that may be in flight: at least 1.
	Limit int
	// MaxQueue is the number of calls that may wait for a permit.
	MaxQueue int
	// MaxWait, unless 0, rejects a call that has been in the queue that long.
	// Without MaxQueue, no call waits.
	MaxWait time.Duration
	// Key, if set, gives each key a limit and a queue of its own. A key is kept while
	// it has calls, and those with none are dropped once there are over MaxKeys in all.
	Key     func(context.Context) string
	MaxKeys int
	// Tenant, if set, names the caller. Tenants that wait at one priority share the limit
	// equally, and what one leaves unused goes to the others. MaxTenants of them, or 1,024
	// if that is 0, are told apart at a time. The rest count as the tenant with no name.
	Tenant     func(context.Context) string
	MaxTenants int
}

// ConcurrencyDefaults returns a limit of 1,000 calls, with no queue.
func ConcurrencyDefaults() ConcurrencyOptions {
	return ConcurrencyOptions{Limit: 1000, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field.
func (o ConcurrencyOptions) Validate() error {
	var p check.Problems
	p.AtLeast("Limit", o.Limit, 1)
	p.AtLeast("MaxQueue", o.MaxQueue, 0)
	p.Delay("MaxWait", o.MaxWait)
	keyed.Check(&p, o.Key, o.MaxKeys)
	checkTenants(&p, o.Tenant, o.MaxTenants, o.MaxQueue)
	return p.Err()
}

// Concurrency is a [Limiter] of the calls in flight. Its queue is served by
// [priority.Level], then by tenant, then first come, first served. When it is full, a call
// takes the place of one that ranks lower. It refuses with [ErrAtCapacity]. Make one with [NewConcurrency].
//
// A call inside an operation needs a permit of its own, since that operation may not be waiting for it.
type Concurrency struct {
	settings check.Settings[ConcurrencyOptions]
	states   keyed.Table[concurrencyState]
	keyed    bool // It was made with a Key. New options must not change the order in which an All asks.
}

// NewConcurrency returns a limiter with no calls. [pipeline.New] reports invalid
// options, and so does Acquire.
func NewConcurrency(opts ConcurrencyOptions) *Concurrency {
	c := &Concurrency{keyed: opts.Key != nil}
	c.settings.Init(opts)
	return c
}

// Validate reports every invalid field of the options.
func (c *Concurrency) Validate() error {
	_, err := c.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Permits in use stay
// counted, and queued calls keep their places.
func (c *Concurrency) Configure(opts ConcurrencyOptions) error {
	if err := c.settings.Replace(opts); err != nil {
		return err
	}
	for _, s := range c.states.All() {
		s.mu.Lock()
		s.admitQueued()
		s.mu.Unlock()
	}
	return nil
}

// String gives the settings in one line.
func (c *Concurrency) String() string {
	opts, _ := c.settings.Load()
	return fmt.Sprintf("concurrency %d, queue %d", opts.Limit, opts.MaxQueue)
}

// Gauges gives the limit and the calls in flight and queued, summed over the keys, and the
// longest that a queued call has waited.
func (c *Concurrency) Gauges() []telemetry.Gauge {
	opts, _ := c.settings.Load()
	var sum load
	for _, s := range c.states.All() {
		sum.add(s.load(opts))
	}
	return sum.gauges()
}

// Acquire implements [Limiter].
func (c *Concurrency) Acquire(ctx pipeline.Context) (Permit, error) { return acquireForUser(ctx, c) }

func (c *Concurrency) acquire(ctx pipeline.Context, permit *Permit) error {
	opts, err := c.settings.Load()
	if err != nil {
		return err
	}
	tenant := keyed.Of(ctx, opts.Tenant)
	e := c.states.UseOwn(c.states.Keys.Of(ctx, opts.Key), opts.MaxKeys, nil)
	e.Follow(ctx)
	s := &e.State
	w, err := s.enter(ctx, c, e, tenant, permit)
	if w != nil {
		err = s.await(ctx, w, s, permit)
	}
	if err != nil {
		permit.refusal.by = c
		e.Done()
	}
	return err
}

// concurrencyState is the state of one key.
type concurrencyState struct {
	fairQueue
	owner *Concurrency
	entry *keyed.Entry[concurrencyState] // Each call uses it until it is refused or releases its permit.
}

// enter fills in the zero permit, or else returns a place in the queue or a refusal.
func (s *concurrencyState) enter(ctx pipeline.Context, owner *Concurrency, e *keyed.Entry[concurrencyState], tenant string, permit *Permit) (*waiter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == nil {
		s.owner, s.entry = owner, e
	}
	s.admitQueued() // Configure may have raised the limit and not yet come to this key.
	opts, _ := owner.settings.Load()
	t := s.Join(tenant, opts.MaxTenants)
	if s.InFlight() < opts.Limit && s.Len() == 0 {
		s.Take(t)
		permit.issuer, permit.token.tenant = s, t
		return nil, nil
	}
	own := s.LaneOf(t, priority.Of(ctx.AsContext()))
	if s.Len() >= opts.MaxQueue {
		below := s.LaneBelow(own)
		if below == nil {
			t.Done()
			permit.refusal = refusal{reason: reasonQueueFull, limit: opts.Limit}
			return nil, ErrAtCapacity
		}
		s.turnAway(s.Newest(below), reasonDisplaced)
	}
	return s.Enqueue(own, waiting{admission: admission{tenant: t}, watch: clock.Start(ctx.Clock()), giveUp: opts.MaxWait}), nil
}

func (s *concurrencyState) turnAway(w *waiter, reason string) {
	opts, _ := s.owner.settings.Load()
	s.refuse(w, refusal{reason: reason, limit: opts.Limit, waited: w.Call.watch.Elapsed()})
}

func (s *concurrencyState) Serve(w *waiter) time.Duration {
	if !w.Queued() || w.Call.giveUp == 0 {
		return 0
	}
	left := w.Call.giveUp - w.Call.watch.Elapsed()
	if left <= 0 {
		s.turnAway(w, reasonWaitExpired)
	}
	return left
}

func (s *concurrencyState) TakeBack(w *waiter) {
	s.GiveBack(w.Call.tenant)
	s.admitQueued()
}

func (s *concurrencyState) release(a admission, _ outcome.Kind) {
	defer s.entry.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.GiveBack(a.tenant)
	s.admitQueued()
}

func (s *concurrencyState) admitQueued() {
	for s.Len() > 0 {
		if opts, _ := s.owner.settings.Load(); s.InFlight() >= opts.Limit {
			return
		}
		w := s.Oldest(s.NextLane())
		s.Dismiss(w, nil)
		s.Take(w.Call.tenant)
	}
}
