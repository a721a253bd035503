// Package redislimiter keeps a rate limit in Redis or Valkey, so that it applies
// to many processes together.
//
// A [Limiter] goes wherever a [limiter.Rate] does. Each call takes its tokens in one
// atomic round trip, timed by the server's clock. When Redis is slow or down, no call
// waits for it longer than the timeout: a [Fallback] decides for the keys of that
// shard, until it is back or replaced. Calls that only outnumber what a healthy Redis
// can answer in that time are refused.
//
// # The queue
//
// The queue is first come, first served across processes. A listed turn moves with refunds, debts
// and pauses, so its call asks Redis again before it starts. A process lists its turns if it has a Cost or a
// MaxPause, or has called Settle, Observe or Pause. Otherwise turns are fixed: the call sleeps until
// its time, and misses any later pause. Calls that are queued keep their turns through an outage.
//
// # Lost state
//
// A bucket that Redis has lost, or that a Ring has moved, starts full. If the server's clock steps
// back, a bucket refills from the new time, and a step forward gives one burst at most.
package redislimiter

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// ErrUnavailable is matched by the refusals of [Reject], and itself matches
// [limiter.ErrRateLimited]. It does not wrap the client's error, which outer
// layers would take for the dependency's. [OnRedisUnavailable] carries that.
var ErrUnavailable = fmt.Errorf("%w: redis is unavailable", limiter.ErrRateLimited)

// savingPatience is SAVING_PATIENCE of saving.lua.
const savingPatience = 10 * time.Second

var errNotMade = errors.New("limiter has no options: make it with redislimiter.New")

// Limiter is a [limiter.Limiter] of the calls, or their cost, in a period: a token
// bucket in Redis that starts full. It refuses with [limiter.ErrRateLimited], and does so at once
// if a call's turn would not come before its deadline. Pipelines that share one
// need the same clock. Make one with [New].
//
// It runs nothing in the background and needs no closing. A round trip has a
// goroutine, which outlives its call until the client gives up. There are at most
// 256 of them for each shard.
//
// It has no PauseAll, since keys lie in different slots. A wrapper that returns a permit of its
// own drops the call's [limiter.Charge], so that Settle runs Key again; see [limiter.Permit.WithCharge].
type Limiter struct {
	configuring sync.Mutex
	settings    atomic.Pointer[settings]
	local       *limiter.Rate
	unsettled   unsettled
	refunded    unsettled // tokens that went back for calls whose callers may still settle them
	health      health
	waiters     waiters
	answerTimes answerTimes
	pauses      countdowns  // this process's own, which its queued calls keep to if Redis is down or has lost them
	shortages   countdowns  // how long each key counts as short after a refusal
	adjusted    atomic.Bool // Settle, Observe or Pause has been called
	keyUnknown  atomic.Bool // OnKeyUnknown waits for a call that has listeners
}

type settings struct {
	Options
	err error
}

// New returns a limiter, without contacting Redis. [pipeline.New] reports invalid
// options, and so does Acquire.
func New(opts Options) *Limiter {
	l := &Limiter{local: limiter.NewRate(limiter.RateDefaults())}
	l.health.shards, l.health.down = make(map[string]*shard), make(map[*shard]*fault)
	if err := l.Configure(opts); err != nil {
		l.settings.Store(&settings{Options: opts, err: err})
	}
	return l
}

func (l *Limiter) load() *settings {
	if s := l.settings.Load(); s != nil {
		return s
	}
	return &settings{err: errNotMade}
}

// Validate reports every invalid field of the options.
func (l *Limiter) Validate() error { return l.load().err }

// Configure replaces the options of this process, if they are valid. Spent tokens
// stay spent, and calls queued through Redis keep their turns.
func (l *Limiter) Configure(opts Options) error {
	if l.local == nil {
		return errNotMade
	}
	if err := opts.Validate(); err != nil {
		return err
	}
	l.configuring.Lock()
	defer l.configuring.Unlock()
	if err := l.local.Configure(opts.localOptions()); err != nil {
		return err
	}
	l.settings.Store(&settings{Options: opts})
	return nil
}

// String gives the settings in one line.
func (l *Limiter) String() string {
	s := l.load()
	return fmt.Sprintf("redis rate %q %d per %v, burst %d, queue %d, fallback %v", s.Name, s.Limit, s.Period, s.burst(), s.MaxQueue, s.Fallback)
}

// Gauges gives the calls queued in this process, and [GaugeUnavailable].
func (l *Limiter) Gauges() []telemetry.Gauge {
	if l.local == nil {
		return nil
	}
	return []telemetry.Gauge{{Name: telemetry.GaugeQueued, Value: l.queued()}, l.health.gauge()}
}

func (l *Limiter) queued() int64 {
	queued := int64(l.waiters.len())
	for _, g := range l.local.Gauges() {
		if g.Name == telemetry.GaugeQueued {
			queued += g.Value
		}
	}
	return queued
}

// CostOf returns the tokens that a call with ctx would reserve, without contacting Redis.
// Its error is that of a negative cost, of one above the burst, or of invalid options.
// [limiter.All] asks it first, so that a call which can never start waits for nothing.
func (l *Limiter) CostOf(ctx pipeline.Context) (int, error) {
	s := l.load()
	if s.err != nil {
		return 0, s.err
	}
	return s.fleetLimit().CostOf(ctx)
}

// Acquire implements [limiter.Limiter]. Only [limiter.Permit.Refund] gives anything back. A permit's
// release tells the limiter how much time queued calls need for their answers.
func (l *Limiter) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	s := l.load()
	if s.err != nil {
		return limiter.Permit{}, s.err
	}
	if ctx.Err() != nil {
		return limiter.Permit{}, outcome.Canceled(ctx, nil)
	}
	if ctx.Listening() {
		if pending := l.keyUnknown.Swap(false); pending {
			reportKeyUnknown(ctx)
		}
	}
	cost, err := s.fleetLimit().CostOf(ctx)
	key := s.keyOf(ctx)
	c := call{key: redisKey(s.Name, key), id: newID(), cost: cost, movable: l.turnsMove(s)}
	var permit limiter.Permit
	if err == nil {
		permit, err = l.take(ctx, s, c)
	}
	outbound := limiter.OutboundOf(ctx) != nil
	if err != nil {
		cost = 0 // A dry run makes the call all the same, and needs its key.
	} else if outbound {
		permit = l.notingRefund(permit, s, c)
	}
	if s.Key != nil { // The share gets a charge too, or it would find that of an outer call made during an outage.
		permit = permit.WithCharge(limiter.Charge{Limiter: l.local, Key: c.key, Cost: cost})
	}
	if s.Key != nil || outbound {
		permit = permit.WithCharge(limiter.Charge{Limiter: l, Key: key, Cost: cost})
	}
	return permit, err
}

// notingRefund returns a permit like p that remembers the refund of a call which began but was never sent.
func (l *Limiter) notingRefund(p limiter.Permit, s *settings, c call) limiter.Permit {
	refunded := false
	return limiter.NewPermit(func(r limiter.Result) {
		p.Release(r)
		if refunded && r != outcome.KindRejected {
			l.refunded.add(c.key, c.cost, max(s.MaxKeys, 1))
		}
	}).WithRefund(func() {
		refunded = true
		p.Refund()
	})
}

// take gets the tokens of c from Redis, or else from the fallback.
func (l *Limiter) take(ctx pipeline.Context, s *settings, c call) (limiter.Permit, error) {
	longestWait, dryRun := l.longestWait(ctx, s, c.key, 0), limiter.IsDryRun(ctx)
	allowedWait := longestWait
	if dryRun {
		allowedWait = 0
	}
	c.short = s.Cost != nil && l.shortages.left(c.key) > 0
	t, err := l.roundTrip(ctx, &s.Options, c.request(actionTake, allowedWait), c.undo(ctx, &s.Options))
	l.health.announce(ctx)
	switch {
	case err == nil && t.status != refused:
		return l.await(ctx, s, c.given(t), t)
	case ctx.Err() != nil:
		return limiter.Permit{}, outcome.Canceled(ctx, nil)
	case err == nil && dryRun && s.MaxQueue > 0 && t.wait <= longestWait:
		return limiter.Permit{}, limiter.ErrWouldWait
	case err == nil:
		if s.Cost != nil {
			l.shortages.add(c.key, t.wait+savingPatience, max(s.MaxKeys, 1))
		}
		return limiter.Permit{}, s.refusal(ctx, t.wait, longestWait, 0)
	case errors.Is(err, errBacklog):
		return limiter.Permit{}, outcome.WithRetryAfter(err, s.Timeout)
	}
	return l.fallBack(ctx, s, c)
}

// turnsMove reports whether settling or a pause may move the turn of a queued call,
// which must then ask again. Otherwise a call needs only one round trip.
func (l *Limiter) turnsMove(s *settings) bool {
	return s.Cost != nil || s.MaxPause > 0 || l.adjusted.Load()
}

// refusal is the error of a call whose turn is too far off. If the call would have
// waited but for its deadline, the error says so.
func (s *settings) refusal(ctx pipeline.Context, turn, longestWait, waited time.Duration) error {
	err := outcome.WithRetryAfter(limiter.ErrRateLimited, turn)
	if deadline, ok := ctx.Deadline(); ok && s.MaxQueue > 0 && turn > longestWait && turn <= cmp.Or(s.MaxWait, math.MaxInt64)-waited {
		return &outcome.NoTimeError{Delay: turn, Deadline: deadline, Err: err}
	}
	return err
}

func (s *settings) keyOf(ctx pipeline.Context) string {
	if s.Key == nil {
		return ""
	}
	return s.Key(ctx)
}

// longestWait is how far off the turn of a call may be, when it has already waited so long.
func (l *Limiter) longestWait(ctx pipeline.Context, s *settings, key string, waited time.Duration) time.Duration {
	d := max(cmp.Or(s.MaxWait, math.MaxInt64)-waited, 0)
	if deadline, ok := ctx.Deadline(); ok {
		left := max(deadline.Sub(ctx.Clock().Now()), 1)
		// A turn at the deadline itself is too late.
		d = min(d, max(left-l.answerTimes.of(key, left)-1, 0))
	}
	return d
}
