package redislimiter

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

var (
	_ limiter.QuotaFollower = (*Limiter)(nil)
	_ limiter.HintFollower  = (*Limiter)(nil)
)

// Settle corrects what a call reserved to what it used. It refunds the difference, up
// to the burst, or charges it, which may leave a debt that later calls wait for. A
// debt in Redis stops at 24 hours of refill, or ten bursts if that is more. A negative
// figure changes nothing.
//
// Call it at most once for each attempt that was admitted, in the operation or after
// Execute. It finds the key of ctx as [limiter.Rate.Settle] does. Ctx may already be
// cancelled. Settle waits for Redis no longer than the timeout, and in an outage not at all.
//
// A Settle that used 0 is taken to be for a call that has been refunded already, while the key has any.
//
// In an outage a refund for Redis is dropped. Afterwards, refunds count against the fallback's
// unsettled tokens first, so one may be dropped even for a call that Redis admitted.
//
// A Settle, Observe or Pause that meets a backlog may not reach Redis, and is not sent later. A
// refund does not move fixed turns, so it can let a new call start together with one.
func (l *Limiter) Settle(ctx context.Context, reserved, used int) {
	s, c, ok := l.beginAdjustment(ctx)
	if !ok || reserved < 0 || used < 0 {
		return
	}
	key, ok := l.adjustedKey(c, s)
	if !ok {
		return
	}
	if used == 0 {
		if already := l.refunded.remove(key, reserved); already {
			return
		}
	}
	l.settle(c, s, key, reserved, used)
}

func (l *Limiter) settle(c pipeline.Context, s *settings, key string, reserved, used int) {
	// A refund goes only to the side of an outage that the tokens were taken from.
	// A charge goes to the side that decides calls now.
	local := l.unsettled.remove(key, reserved)
	if used > reserved || used < reserved && !local {
		_, err := l.roundTripUncancelled(c, &s.Options, adjustment{tokens: reserved - used}.request(key))
		local = err != nil && used > reserved
	}
	if local && s.Fallback == LocalShare {
		l.local.Settle(forShare(c, call{key: key}), reserved, used)
	}
}

// Observe lowers the tokens of ctx's key to what the dependency says is left, so that
// what other clients spend is allowed for. It raises them only for a call that is Uncounted. With a Reset, it also
// limits every process to Remaining until then, and pauses if that is 0. A negative
// Remaining changes nothing. It waits for Redis as [Limiter.Settle] does, unless q leaves
// room for a whole burst and for all that the limit adds before any Reset.
//
// It follows a report more loosely than [limiter.Rate.Observe] does: a refund can lift the tokens
// above the report, and a window does not count the fixed turns that were given before it.
func (l *Limiter) Observe(ctx context.Context, q limiter.Quota) {
	s, c, ok := l.beginAdjustment(ctx)
	if !ok || q.Remaining < 0 {
		return
	}
	if charge, ok := limiter.ChargeOf(c, l); ok && q.Uncounted {
		key := redisKey(s.Name, charge.Key)
		l.settle(c, s, key, charge.Cost, 0)
		l.refunded.add(key, charge.Cost, max(s.MaxKeys, 1))
	}
	if s.fitsIn(q) {
		return
	}
	key, ok := l.adjustedKey(c, s)
	if !ok {
		return
	}
	usable := q.Usable(s.Limit, s.Period)
	a := adjustment{ceiling: &usable, window: min(q.Reset, maxDuration), remaining: q.Remaining}
	if q.Remaining == 0 {
		a.pause = q.Reset
	}
	if sent := l.adjust(c, s, key, a); !sent && s.Fallback == LocalShare {
		share := limiter.Quota{Remaining: q.Remaining / s.Processes, Limit: q.Limit / s.Processes, Reset: q.Reset}
		l.local.Observe(forShare(c, call{key: key}), share)
	}
}

// fitsIn reports whether the limit alone keeps calls within q.
func (o Options) fitsIn(q limiter.Quota) bool {
	if q.Reset <= 0 {
		return q.Usable(o.Limit, o.Period) >= float64(o.burst())
	}
	return float64(q.Remaining) >= float64(o.burst())+float64(o.Limit)*float64(q.Reset)/float64(o.Period)
}

// Pause lets no call with ctx's key start, in any process, for d or for at most 24 hours.
// Calls wait or are refused, as they are for want of tokens. They resume spread out over
// a further quarter of d, or 5 seconds at most. Pause never shortens an earlier pause.
// It waits for Redis as [Limiter.Settle] does.
//
// A call that is already queued in another process learns of the pause if that process
// has a Cost or a MaxPause, or has itself called Settle, Observe or Pause.
//
// Within [limiter.All], a call that has its turn and waits for another limiter misses a later
// pause, and such calls can start together.
//
// A process that loses Redis keeps only its own pauses, and [Allow] ignores even those. If Redis
// has lost a pause or never had it, a queued call of this process restores it when it next asks.
func (l *Limiter) Pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	s, c, ok := l.beginAdjustment(ctx)
	if !ok {
		return
	}
	if key, ok := l.adjustedKey(c, s); ok {
		l.adjust(c, s, key, adjustment{pause: d})
	}
}

// FollowHint implements [limiter.HintFollower], as [Options.MaxPause] says.
func (l *Limiter) FollowHint(ctx context.Context, hint time.Duration) {
	l.Pause(ctx, min(hint, l.load().MaxPause))
}

// beginAdjustment notes that turns may move from now on, and reports whether the
// options are valid.
func (l *Limiter) beginAdjustment(ctx context.Context) (*settings, pipeline.Context, bool) {
	l.adjusted.Store(true)
	s := l.load()
	return s, pipeline.From(ctx), s.err == nil
}

// adjustedKey returns the bucket that an adjustment made with ctx is for, or false if that cannot be known.
func (l *Limiter) adjustedKey(ctx pipeline.Context, s *settings) (string, bool) {
	if charge, ok := limiter.ChargeOf(ctx, l); ok {
		return redisKey(s.Name, charge.Key), true
	}
	if key := s.keyOf(ctx); key != "" || s.Key == nil {
		return redisKey(s.Name, key), true
	}
	if ctx.Listening() {
		reportKeyUnknown(ctx)
	} else {
		l.keyUnknown.Store(true)
	}
	return "", false
}

func reportKeyUnknown(ctx pipeline.Context) {
	ctx.Report(telemetry.Event{
		Name: limiter.OnKeyUnknown, Class: telemetry.ClassNotice, Severity: telemetry.Warning,
		Reason: "Settle, Observe or Pause changed nothing, because its context gave no key: pass the context of the call",
	})
}

// adjust sends a, and reports whether Redis took it. The local share gets a pause either
// way, so that an outage does not end it.
func (l *Limiter) adjust(ctx pipeline.Context, s *settings, key string, a adjustment) bool {
	a.pause = min(a.pause, maxDuration)
	began := a.pause > 0 && l.pauses.left(key) <= 0
	if a.pause > 0 {
		l.pauses.add(key, a.pause, max(s.MaxKeys, 1))
	}
	t, err := l.roundTripUncancelled(ctx, &s.Options, a.request(key))
	if a.pause > 0 && s.Fallback == LocalShare {
		// The share gets no listeners, since its event would have the key.
		l.local.Pause(forShare(pipeline.From(context.Background()), call{key: key}), a.pause)
		l.waiters.notePause(key)
	}
	if err == nil { // Redis knows better whether the pause is a new one.
		began = t.status == pauseBegan
	}
	if began {
		ctx.Report(telemetry.Event{Name: limiter.OnLimiterPaused, Class: telemetry.ClassNotice, Severity: telemetry.Warning, Attempt: ctx.Attempt(), Delay: a.pause})
	}
	return err == nil
}
