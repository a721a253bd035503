package resilienthttp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// serverLimiter makes a wait for a permit end with the request's context.
type serverLimiter struct{ limiter.Limiter }

func (l serverLimiter) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	if r, ok := ctx.Value(incomingKey{}).(*http.Request); ok && !limiter.IsDryRun(ctx.Context) { // A dry run never waits.
		ctx = ctx.WithContext(context.WithValue(r.Context(), incomingKey{}, r))
	}
	if ctx.Err() != nil {
		return limiter.Permit{}, outcome.Mark(outcome.Canceled(ctx, nil), outcome.KindRejected)
	}
	permit, err := l.Limiter.Acquire(ctx)
	if err != nil && ctx.IsCancellation(err) {
		err = outcome.Mark(err, outcome.KindRejected) // The request never started, so its records are bounded as a refusal's are.
	}
	return permit, err
}

func (l serverLimiter) String() string {
	if s, ok := l.Limiter.(fmt.Stringer); ok {
		return s.String()
	}
	return ""
}

func (l serverLimiter) Inspect() inspect.Details { return gauges.Details(l.Limiter, "limiter") }

func (l serverLimiter) Gauges() []telemetry.Gauge {
	if g := gauges.Of(l.Limiter); g != nil {
		return g.Gauges()
	}
	return nil
}

// GaugeOwner lets a listener count a shared limiter once.
func (l serverLimiter) GaugeOwner() any { return l.Limiter }
