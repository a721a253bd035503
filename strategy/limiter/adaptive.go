package limiter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// AdaptiveOptions configure an [Adaptive]. Start from [AdaptiveDefaults].
type AdaptiveOptions struct {
	// The routes that are limited may always have MinLimit calls in flight, which is at least 1.
	// All routes together never have more than MaxLimit.
	MinLimit, MaxLimit int
	// MaxLatency, unless 0, counts a call that takes longer as timed out. Newer calls may go before
	// one that has waited so long.
	MaxLatency time.Duration
	// Patience, unless 0, also lets newer calls go before one that has waited so long, but makes no
	// answer count as late. The standard stack sets it to its AttemptTimeout.
	Patience time.Duration
	// MaxQueue is the number of calls that may wait for a permit. 0 refuses them at once.
	MaxQueue int
	// MaxWait, unless 0, is the longest time in the queue. Otherwise a call waits as long as its caller
	// does, unless an overload is so deep that it would have failed with no limiter too.
	MaxWait time.Duration
	// OverloadWait is the time for which a call keeps its turn and its place even then. A long
	// one suits workers that have nothing else to do.
	OverloadWait time.Duration
	// Key, if set, gives each key a limit and a queue of its own. A key is kept while
	// it has calls, and those with none are dropped once there are over MaxKeys in all.
	Key     func(context.Context) string
	MaxKeys int
	// Tenant, if set, names the caller. Tenants that wait at one priority share the limit
	// equally, and what one leaves unused goes to the others. MaxTenants of them, or 1,024
	// if that is 0, are told apart at a time, and the rest count as one. Calls with no
	// tenant have a share for each route.
	Tenant     func(context.Context) string
	MaxTenants int
}

// AdaptiveDefaults returns a limit that moves between 1 and 100,000, for which up to 10,000 calls may wait.
func AdaptiveDefaults() AdaptiveOptions {
	return AdaptiveOptions{MinLimit: 1, MaxLimit: 100_000, MaxQueue: 10_000, MaxKeys: keyed.DefaultMax}
}

// patience returns the time after which a call would have been lost with no limit.
func (o *AdaptiveOptions) patience() time.Duration {
	return min(cmp.Or(o.MaxLatency, forever), cmp.Or(o.Patience, forever))
}

// Validate reports every invalid field.
func (o AdaptiveOptions) Validate() error {
	var p check.Problems
	p.AtLeast("MinLimit", o.MinLimit, 1)
	p.AtLeast("MaxLimit", o.MaxLimit, max(o.MinLimit, 1))
	p.Delay("MaxLatency", o.MaxLatency)
	p.Delay("Patience", o.Patience)
	p.AtLeast("MaxQueue", o.MaxQueue, 0)
	p.Delay("MaxWait", o.MaxWait)
	p.Delay("OverloadWait", o.OverloadWait)
	keyed.Check(&p, o.Key, o.MaxKeys)
	checkTenants(&p, o.Tenant, o.MaxTenants, o.MaxQueue)
	return p.Err()
}

func (o *AdaptiveOptions) maxWait() time.Duration {
	if o.MaxWait <= 0 {
		return forever
	}
	return o.MaxWait
}

// Adaptive is a [Limiter] of the calls in flight that finds its own limit. It delays no call until the
// prompt answers of its [pipeline.Route] have stopped, and calls are lost or pile up. Then it admits enough
// calls of that route to keep the dependency busy, until they no longer press on the limit. The others
// wait in its queue, or are refused with [ErrAtCapacity]. Pipelines that share one need the same clock.
// Make one with [NewAdaptive].
type Adaptive struct {
	settings check.Settings[AdaptiveOptions]
	states   keyed.Table[adaptiveState]
}

// NewAdaptive returns a limiter with no calls. [pipeline.New] reports invalid
// options, and so does Acquire.
func NewAdaptive(opts AdaptiveOptions) *Adaptive {
	a := new(Adaptive)
	a.settings.Init(opts)
	return a
}

// Validate reports every invalid field of the options.
func (a *Adaptive) Validate() error {
	_, err := a.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Permits in use stay counted,
// and a limit that was found stays, within the new bounds. Calls in the queue keep
// their places and their time limits.
func (a *Adaptive) Configure(opts AdaptiveOptions) error {
	if err := a.settings.Replace(opts); err != nil {
		return err
	}
	for _, s := range a.states.All() {
		s.mu.Lock()
		if s.owner != nil {
			s.review()
		}
		s.mu.Unlock()
	}
	return nil
}

// String gives the settings in one line.
func (a *Adaptive) String() string {
	opts, _ := a.settings.Load()
	return fmt.Sprintf("adaptive concurrency %d to %d", opts.MinLimit, opts.MaxLimit)
}

// Gauges gives the limit and the calls in flight and queued, summed over the keys, and the
// longest that a queued call has waited.
func (a *Adaptive) Gauges() []telemetry.Gauge {
	opts, _ := a.settings.Load()
	var sum load
	for _, s := range a.states.All() {
		sum.add(s.load(opts))
	}
	return sum.gauges()
}

// Acquire implements [Limiter].
func (a *Adaptive) Acquire(ctx pipeline.Context) (Permit, error) { return acquireForUser(ctx, a) }

func (a *Adaptive) acquire(ctx pipeline.Context, permit *Permit) error {
	opts, err := a.settings.Load()
	if err != nil {
		return err
	}
	tenant := keyed.Of(ctx, opts.Tenant)
	key := a.states.Keys.Of(ctx, opts.Key)
	route := pipeline.Route(ctx.Context)
	e := a.states.UseOwn(key, opts.MaxKeys, nil)
	e.Follow(ctx)
	borrowed := false
	defer func() {
		if permit.issuer == nil || borrowed { // A listener may also have panicked.
			e.Done()
		}
	}()
	s := &e.State
	s.announce(ctx, &a.states.Keys, key)
	limited := s.notice.limit.Load() > 0
	if limited {
		borrowed, err = s.borrow(ctx, permit)
	}
	if !borrowed && err == nil {
		var w *waiter
		w, err = s.enter(ctx, a, e, tenant, route, permit)
		if w != nil {
			err = s.await(ctx, w, s, permit)
		}
	}
	if err != nil {
		permit.refusal.by = a
	} else if limited {
		permit.loan = newLoan(s)
	}
	return err
}
