package limiter

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// The events of an [Adaptive]. The next call to arrive after the change reports them.
const (
	// OnLimitImposed says that it has begun to limit the calls. It is Warning.
	OnLimitImposed = "OnLimitImposed"
	// OnLimitLifted says that it no longer does. It is Information.
	OnLimitLifted = "OnLimitLifted"
)

// OnLimiterPaused is the event of a rate limiter's key, or of all its keys, being paused. It is a
// Warning, and its Delay is the pause. A pause that only lengthens another has no event.
const OnLimiterPaused = "OnLimiterPaused"

// reportPause takes the name of the paused bucket, which is key unless it is that of a scope.
func (r *Rate) reportPause(ctx context.Context, key, name string, d time.Duration) {
	c, d := pipeline.From(ctx), min(d, check.MaxDuration)
	reason := "the dependency or the program asked that no call start for " + rounded(d).String()
	if name != key {
		reason += " at " + name
	}
	c.Report(telemetry.Event{
		Name: OnLimiterPaused, Class: telemetry.ClassNotice, Severity: telemetry.Warning, Attempt: c.Attempt(), Delay: d,
		Key: r.buckets.Keys().Show(key), Reason: reason,
	})
}

// OnKeyUnknown is the event of a Settle, Observe or Pause that changed nothing, because the limiter has a
// Key and the context gave none. It is Warning. If that context has no listeners, the next call that
// has some reports it, once for all such cases since the last report.
const OnKeyUnknown = "OnKeyUnknown"

// announceKeyUnknown reports the pending event, unless another call just has.
func (r *Rate) announceKeyUnknown(ctx pipeline.Context) {
	if pending := r.keyUnknown.Swap(false); pending {
		reportKeyUnknown(ctx)
	}
}

func reportKeyUnknown(ctx pipeline.Context) {
	ctx.Report(telemetry.Event{
		Name: OnKeyUnknown, Class: telemetry.ClassNotice, Severity: telemetry.Warning,
		Reason: "Settle, Observe or Pause changed nothing, because its context gave no key: pass the context of the call",
	})
}

// notice tells listeners when a limit begins and ends. A call reports before it asks for
// a permit, so a listener runs outside the lock and cannot leak a permit by a panic.
type notice struct {
	limit     atomic.Int64 // 0 while there is none
	announced atomic.Bool
	reason    worded // under the lock
}

func (s *adaptiveState) announce(ctx pipeline.Context, keys *pipeline.KeySource, key string) {
	if limited := s.notice.limit.Load() > 0; limited == s.notice.announced.Load() || !ctx.Listening() {
		return
	}
	if e, changed := s.takeChange(); changed {
		e.Key = keys.Show(key)
		ctx.Report(e)
	}
}

// takeChange returns the event that is due, unless another call has just taken it or the change is undone.
func (s *adaptiveState) takeChange() (_ telemetry.Event, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	opts, now := s.review()
	limited := s.law.Limit() > 0
	switch was := s.notice.announced.Swap(limited); {
	case was == limited:
		return telemetry.Event{}, false
	case was:
		return telemetry.Event{Name: OnLimitLifted, Class: telemetry.ClassChange, Severity: telemetry.Information, Reason: "calls no longer press on the limit"}, true
	}
	return telemetry.Event{
		Name: OnLimitImposed, Class: telemetry.ClassChange, Severity: telemetry.Warning, Reason: s.limitReason(opts, now),
		Attrs: []slog.Attr{slog.Int(telemetry.AttrLimiterLimit, s.limit(opts))},
	}, true
}
