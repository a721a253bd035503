package limiter

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/bucket"
	"github.com/holdfast/holdfast/telemetry"
)

// Rate is a [Limiter] of the calls, or their cost, in a period: a token bucket that starts
// full. Its queue is first come, first served. It refuses with [ErrRateLimited], and
// does so at once, in an [*outcome.NoTimeError], if a call's turn would not come
// before its deadline. Pipelines that share one need the same clock. Make one with [NewRate].
type Rate struct {
	configuring sync.Mutex // keeps settings and buckets in step
	settings    check.Settings[RateOptions]
	buckets     bucket.Set
	rank        rank // New options must not change the order in which an All asks.

	scopes bucket.Set                         // by the names of a [Scope]
	scoped atomic.Bool                        // A report has concerned a scope. Until then, calls pass none.
	latest keyed.Table[atomic.Pointer[Scope]] // by key
	once   sync.Once
	all    *all // see [Rate.alone]

	earmarks   atomic.Bool // It is a member of an All, with no wrapper.
	keyUnknown atomic.Bool // OnKeyUnknown waits for a call that has listeners.
}

// NewRate returns a limiter with its whole burst. [pipeline.New] reports invalid
// options, and so does Acquire.
func NewRate(opts RateOptions) *Rate {
	r := &Rate{rank: rateRank(opts)}
	r.settings.Init(opts)
	r.configureBuckets(opts)
	return r
}

func (r *Rate) configureBuckets(opts RateOptions) {
	r.buckets.Configure(opts.config())
	scopes := opts.config()
	scopes.MaxKeys = max(scopes.MaxKeys, keyed.DefaultMax)
	r.scopes.Configure(scopes)
}

// Validate reports every invalid field of the options.
func (r *Rate) Validate() error {
	_, err := r.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Spent tokens stay spent, and
// a larger burst fills at the new rate. Queued calls keep their places, but one
// whose turn would now come too late is refused.
func (r *Rate) Configure(opts RateOptions) error {
	if err := opts.Validate(); err != nil {
		return err
	}
	r.configuring.Lock()
	defer r.configuring.Unlock()
	r.configureBuckets(opts) // This comes first, since valid settings let calls reach the buckets.
	return r.settings.Replace(opts)
}

// String gives the settings in one line.
func (r *Rate) String() string {
	opts, _ := r.settings.Load()
	return fmt.Sprintf("rate %d per %v, burst %d, queue %d", opts.Limit, opts.Period, opts.burst(), opts.MaxQueue)
}

// Gauges gives the calls queued, summed over the keys. With a Cost it adds the tokens left, and with a
// MaxPause or after a pause, the number of keys and scopes that are paused.
func (r *Rate) Gauges() []telemetry.Gauge {
	opts, _ := r.settings.Load()
	var (
		queued, paused int64
		tokens         float64
	)
	for _, l := range r.buckets.All() {
		queued, tokens = queued+l.Queued, tokens+l.Tokens
		if l.Paused > 0 {
			paused++
		}
	}
	for _, l := range r.scopes.All() {
		queued += l.Queued
		if l.Paused > 0 {
			paused++
		}
	}
	list := []telemetry.Gauge{{Name: telemetry.GaugeQueued, Value: queued}}
	if opts.Cost != nil {
		list = append(list, telemetry.Gauge{Name: telemetry.GaugeTokens, Value: gauges.Round(tokens)})
	}
	if opts.MaxPause > 0 || r.buckets.WasPaused() || r.scopes.WasPaused() {
		list = append(list, telemetry.Gauge{Name: telemetry.GaugePaused, Value: paused})
	}
	return list
}

// Acquire implements [Limiter]. Its permit need not be released, since only [Permit.Refund]
// gives anything back.
func (r *Rate) Acquire(ctx pipeline.Context) (Permit, error) { return acquireForUser(ctx, r) }

func (r *Rate) acquire(ctx pipeline.Context, permit *Permit) error {
	if OutboundOf(ctx.Context) != nil {
		return r.alone().acquire(ctx, permit)
	}
	err := r.price(ctx, permit, nil)
	if err == nil {
		err = r.buckets.Take(ctx, &permit.token.rate)
	}
	if err != nil {
		*permit = Permit{refusal: refusal{by: r}, charges: permit.charges.unpaid()}
	}
	return err
}

// alone returns an All of r alone, since an [Outbound] request needs its scopes and its key together.
func (r *Rate) alone() *all {
	r.once.Do(func() {
		r.all = &all{members: []Limiter{r}, places: make([]atomic.Pointer[place], 1), lone: true}
		r.all.places[0].Store(placeOf(r))
	})
	return r.all
}

// price fills in the permit that a call would get, but takes no tokens. It fails if the call can never start.
func (r *Rate) price(ctx pipeline.Context, permit *Permit, outbound *Outbound) error {
	opts, err := r.settings.Load()
	if err != nil {
		return err
	}
	if err := loop.NotStarted(ctx, nil); err != nil {
		return err
	}
	if r.keyUnknown.Load() && ctx.Listening() {
		r.announceKeyUnknown(ctx)
	}
	key := r.buckets.Keys().Of(ctx, opts.Key)
	cost, err := opts.CostOf(ctx)
	permit.issuer, permit.token.rate = r, bucket.Call{Key: key, Cost: cost}
	if opts.Key != nil && opts.MaxQueue > 0 {
		choice := pipeline.ChoiceOf(ctx.Context)
		permit.token.rate.OfEndpoint = choice != nil && choice.Endpoint == key
	}
	if outbound != nil {
		permit.token.tab = &tab{rate: r, outbound: outbound, call: permit.token.rate}
	}
	if opts.Key != nil || outbound != nil {
		permit.charges = &chargeList{Charge: Charge{Limiter: r, Key: key, Cost: cost}, tab: permit.token.tab}
	}
	return err
}

func (r *Rate) release(call admission, kind outcome.Kind) {
	r.buckets.Finish(call.rate, kind)
	if call.tab != nil {
		call.tab.finish(kind)
	}
}

func (r *Rate) refund(call admission, kind outcome.Kind) {
	if call.tab != nil {
		call.tab.refund(kind != outcome.KindRejected)
	} else {
		r.buckets.Refund(call.rate)
	}
}

// Settle corrects what a call reserved to what it used. It refunds the difference, up to the burst,
// or charges it, which may leave a debt that later calls wait for. A negative figure changes nothing.
//
// Call it at most once for each attempt that was admitted, in the operation or after Execute.
// Do not settle a call that the limiter refused, since it reserved nothing. An attempt that is not
// settled, such as one that the HTTP transport retries, keeps its estimate.
//
// An attempt of an [Outbound] request that has been refunded is charged only what it used. If ctx is not
// the attempt's, a Settle that used 0 is taken to be for such an attempt, while the key has any,
// and any Settle corrects the [Scope] of the key's latest call.
//
// With a Key, the key of ctx is that of its [Charge], or else what Key gives. If that is empty, Settle
// changes nothing and reports [OnKeyUnknown]. Ctx may already be cancelled.
func (r *Rate) Settle(ctx context.Context, reserved, used int) {
	t := r.tabOf(ctx)
	if reserved < 0 || used < 0 || reserved == used && t == nil {
		return
	}
	key, ok := r.keyOf(ctx)
	if !ok {
		return
	}
	scope, refunded := r.latestScope(key), used == 0
	if t != nil {
		scope, refunded = t.scope, t.settle()
	}
	if refunded {
		noted := r.buckets.TakeRefunded(ctx, key, reserved)
		reserved -= noted
		if t != nil {
			reserved = 0
		}
	}
	r.buckets.Settle(ctx, key, reserved-used)
	if !r.scoped.Load() {
		return
	}
	for _, name := range scope.names(key) {
		if name != "" {
			r.scopes.Settle(ctx, name, reserved-used)
		}
	}
}

// Observe limits ctx's key to what the dependency says is left, so that what other clients spend is
// allowed for. It raises the tokens only for [Quota.Uncounted]. With a Reset and nothing remaining, it pauses until then.
// A negative Remaining changes nothing. It finds the key as [Rate.Settle] does, and [WithBucket] narrows that.
func (r *Rate) Observe(ctx context.Context, q Quota) {
	if q.Remaining < 0 {
		return
	}
	key, ok := r.keyOf(ctx)
	if !ok {
		return
	}
	opts, _ := r.settings.Load()
	if t := r.tabOf(ctx); t != nil && q.Uncounted {
		t.refund(true)
	}
	set, name := r.subject(ctx, key)
	set.Observe(ctx, name, q.Remaining, q.Usable(opts.Limit, opts.Period), q.Reset)
	if q.Remaining == 0 && q.Reset > 0 {
		r.pause(ctx, key, q.Reset)
	}
}

// Pause lets no call with ctx's key start for d, or for at most 24 hours. With no Key that is every
// call. Calls wait or are refused, as they are for want of tokens. They resume spread out over a
// further quarter of d, or 5 seconds at most. Pause never shortens an earlier pause. It finds the
// key as [Rate.Observe] does.
func (r *Rate) Pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	if key, ok := r.keyOf(ctx); ok {
		r.pause(ctx, key, d)
	}
}

func (r *Rate) pause(ctx context.Context, key string, d time.Duration) {
	set, name := r.subject(ctx, key)
	if began := set.Pause(ctx, name, d); began {
		r.reportPause(ctx, key, name, d)
	}
}

// PauseAll is [Rate.Pause] for every key, those that have yet to be used included.
func (r *Rate) PauseAll(ctx context.Context, d time.Duration) {
	if d <= 0 || r.Validate() != nil {
		return
	}
	if began := r.buckets.PauseAll(ctx, d); began {
		r.reportPause(ctx, "", "", d)
	}
}

// FollowHint implements [HintFollower], as [RateOptions.MaxPause] says.
func (r *Rate) FollowHint(ctx context.Context, hint time.Duration) {
	opts, _ := r.settings.Load()
	if t := r.tabOf(ctx); t != nil && opts.MaxPause > 0 {
		ctx = WithBucket(ctx, t.outbound.scope(ctx).Bucket)
	}
	r.Pause(ctx, min(hint, opts.MaxPause))
}

// keyOf returns the key that a correction made with ctx is for. It returns false if the options are
// invalid or the key cannot be known.
func (r *Rate) keyOf(ctx context.Context) (string, bool) {
	opts, err := r.settings.Load()
	if err != nil {
		return "", false
	}
	if charge, ok := ChargeOf(ctx, r); ok {
		return charge.Key, true
	}
	c := pipeline.From(ctx)
	if key := r.buckets.Keys().Of(c, opts.Key); key != "" || opts.Key == nil {
		return key, true
	}
	if c.Listening() {
		reportKeyUnknown(c)
	} else {
		r.keyUnknown.Store(true)
	}
	return "", false
}
