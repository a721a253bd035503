package limiter

import (
	"log/slog"
	"sync/atomic"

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

// OnKeyUnknown is the event of a Settle, Observe or Pause that changed nothing, because the limiter has a
// Key and the context gave none. It is Warning. If that context has no listeners, the next call that
// has some reports it, once for all such cases since the last report.
const OnKeyUnknown = "OnKeyUnknown"

func reportKeyUnknown(ctx pipeline.Context) {
	ctx.Report(telemetry.Event{
		Name: OnKeyUnknown, Severity: telemetry.Warning,
		Reason: "Settle, Observe or Pause changed nothing, because its context gave no key: pass the context of the call",
	})
}

// notice tells listeners when a limit begins and ends. A call reports before it asks for
// a permit, so a listener runs outside the lock and cannot leak a permit by a panic.
type notice struct {
	limit     atomic.Int64 // 0 while there is none
	announced atomic.Bool
}

func (s *adaptiveState) announce(ctx pipeline.Context, key string, opts *AdaptiveOptions) {
	n := &s.notice
	limit := n.limit.Load()
	if limited := limit > 0; limited == n.announced.Load() || !ctx.Listening() || !n.announced.CompareAndSwap(!limited, limited) {
		return
	}
	e := telemetry.Event{Name: OnLimitLifted, Severity: telemetry.Information, Key: key, Reason: "the limit no longer helps, or calls no longer reach it"}
	if limit > 0 {
		e = telemetry.Event{Name: OnLimitImposed, Severity: telemetry.Warning, Attrs: []slog.Attr{slog.Int64(telemetry.AttrLimiterLimit, limit)}}
		e.Key, e.Reason = key, s.whyLimited(opts)
	}
	ctx.Report(e)
}
