// Package redislimiter keeps a rate limit in Redis or Valkey, so that it holds
// for many processes together.
//
// A [Limiter] goes wherever a [limiter.Rate] does. Each call costs one atomic
// round trip, timed by the server's clock. When Redis is slow or down, no call
// waits for it longer than the timeout: a [Fallback] decides for the keys of that
// shard, until it is back or replaced. Calls that only outnumber what a healthy Redis
// can answer in that time are refused.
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

var errNotMade = errors.New("limiter has no options: make it with redislimiter.New")

// Limiter is a [limiter.Limiter] of the calls in a period: a token bucket in Redis
// that starts full. It refuses with [limiter.ErrRateLimited], and does so at once
// if a call's turn would not come before its deadline. Pipelines that share one
// need the same clock. Make one with [New].
//
// It runs nothing in the background and needs no closing. A round trip has a
// goroutine, which outlives its call until the client gives up. There are at most
// 256 of them for each shard.
type Limiter struct {
	configuring sync.Mutex
	settings    atomic.Pointer[settings]
	local       *limiter.Rate
	health      health
	queued      atomic.Int64
}

type settings struct {
	Options
	err    error
	spares spares // They are kept here so that new options start without any.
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
	if err := l.local.Configure(opts.share()); err != nil {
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
	queued := l.queued.Load()
	for _, g := range l.local.Gauges() {
		if g.Name == telemetry.GaugeQueued {
			queued += g.Value
		}
	}
	return []telemetry.Gauge{{Name: telemetry.GaugeQueued, Value: queued}, l.health.gauge()}
}

// Acquire implements [limiter.Limiter]. Its permit has nothing to give back.
func (l *Limiter) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	s := l.load()
	if s.err != nil {
		return limiter.Permit{}, s.err
	}
	if ctx.Err() != nil {
		return limiter.Permit{}, outcome.Canceled(ctx, nil)
	}
	key, longestWait := s.key(ctx), s.longestWait(ctx)
	if s.MaxQueue > 0 {
		if t := s.spares.take(key, ctx.Clock().Now(), longestWait); t.granted {
			return limiter.Permit{}, l.wait(ctx, s, key, t.wait)
		}
	}

	t, err := l.ask(ctx, &s.Options, key, longestWait)
	l.health.announce(ctx)
	switch {
	case err == nil && t.granted:
		return limiter.Permit{}, l.wait(ctx, s, key, t.wait)
	case ctx.Err() != nil:
		return limiter.Permit{}, outcome.Canceled(ctx, nil)
	case err == nil:
		return limiter.Permit{}, s.refusal(ctx, t.wait, longestWait)
	case errors.Is(err, errBacklog):
		return limiter.Permit{}, outcome.WithRetryAfter(err, s.Timeout)
	case s.Fallback == Allow:
		return limiter.Permit{}, nil
	case s.Fallback == Reject:
		return limiter.Permit{}, outcome.WithRetryAfter(ErrUnavailable, l.health.untilProbe(&s.Options, key))
	}
	return l.local.Acquire(ctx)
}

// refusal is the error of a call whose turn is too far off. If the call would have
// waited but for its deadline, the error says so.
func (s *settings) refusal(ctx pipeline.Context, turn, longestWait time.Duration) error {
	err := outcome.WithRetryAfter(limiter.ErrRateLimited, turn)
	if deadline, ok := ctx.Deadline(); ok && s.MaxQueue > 0 && turn > longestWait && turn <= cmp.Or(s.MaxWait, math.MaxInt64) {
		return &outcome.NoTimeError{Delay: turn, Deadline: deadline, Err: err}
	}
	return err
}

// wait sleeps until a turn that is d away.
func (l *Limiter) wait(ctx pipeline.Context, s *settings, key string, d time.Duration) error {
	if d <= 0 {
		return ctx.Sleep(0)
	}
	l.queued.Add(1)
	defer l.queued.Add(-1)
	due := ctx.Clock().Now().Add(d)
	err := ctx.Sleep(d)
	if err != nil {
		s.spares.put(&s.Options, key, due, ctx.Clock().Now())
	}
	return err
}

func (s *settings) key(ctx pipeline.Context) string {
	if s.Key == nil {
		return redisKey(s.Name, "")
	}
	return redisKey(s.Name, s.Key(ctx))
}

// longestWait is how far off a call's turn may be.
func (s *settings) longestWait(ctx pipeline.Context) time.Duration {
	d := cmp.Or(s.MaxWait, math.MaxInt64)
	if deadline, ok := ctx.Deadline(); ok {
		// A turn at the deadline itself is too late.
		d = min(d, max(deadline.Sub(ctx.Clock().Now()), 1)-1)
	}
	return d
}
