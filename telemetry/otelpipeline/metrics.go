package otelpipeline

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry"
)

type attributesFunc = func(context.Context, telemetry.Event) []attribute.KeyValue

// metrics has the instruments that events feed.
type metrics struct {
	pipelineDuration, attemptDuration, retryDelay metric.Float64Histogram
	events, refusals                              metric.Int64Counter
	cacheCalls                                    cacheCalls
	fileRefused                                   metric.Int64Gauge

	extra      attributesFunc
	errorTypes errorTypes
	cache      *cache
}

func newMetrics(meter metric.Meter, extra attributesFunc) (*metrics, error) {
	var errs []error
	duration := func(name, description string) metric.Float64Histogram {
		// The SDK's default buckets suit milliseconds: nearly every call would share one.
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit(seconds),
			metric.WithExplicitBucketBoundaries(
				0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 1800, 3600))
		errs = append(errs, err)
		return h
	}
	m := &metrics{
		pipelineDuration: duration("resilience.pipeline.duration", "Duration of a whole execution, waits included."),
		attemptDuration:  duration("resilience.strategy.attempt.duration", "Duration of one attempt."),
		retryDelay:       duration("resilience.strategy.retry.delay", "Wait before another attempt."),
		extra:            extra,
		cache:            newCache(),
	}
	var err error
	m.events, err = meter.Int64Counter("resilience.strategy.events",
		metric.WithDescription("Events that strategies reported, other than attempts."), metric.WithUnit("{event}"))
	errs = append(errs, err)
	m.cacheCalls.counter, err = meter.Int64Counter(telemetry.GaugeCacheCalls,
		metric.WithDescription("Calls that a cache has answered, by where the answer came from."), metric.WithUnit("{call}"))
	errs = append(errs, err)
	m.fileRefused, err = meter.Int64Gauge("resilience.registry.refused",
		metric.WithDescription("1 if the latest load of a configuration file was refused, and 0 if it took effect."), metric.WithUnit("{file}"))
	errs = append(errs, err)
	m.refusals, err = meter.Int64Counter("resilience.limiter.refusals",
		metric.WithDescription("Calls that a limiter refused, by priority and reason."), metric.WithUnit("{call}"))
	return m, errors.Join(append(errs, err)...)
}

func (m *metrics) record(ctx context.Context, e *telemetry.Event) {
	var extra []attribute.KeyValue
	if m.extra != nil {
		extra = m.extra(ctx, *e)
	}
	errorType := m.errorTypeOf(e)
	s := m.cache.get(e, errorType, extra)
	switch e.Name {
	case telemetry.PipelineExecuted:
		m.pipelineDuration.Record(ctx, e.Duration.Seconds(), s.record...)
	case telemetry.ExecutionAttempt:
		m.attemptDuration.Record(ctx, e.Duration.Seconds(), s.record...)
	case telemetry.OnRetry:
		m.retryDelay.Record(ctx, e.Delay.Seconds(), s.record...)
		m.events.Add(ctx, 1, s.add...)
	case "OnRateLimiterRejected": // Its constant is in package limiter, which programs need not link.
		m.events.Add(ctx, 1, s.add...)
		var room [2]attribute.KeyValue
		m.refusals.Add(ctx, 1, m.cache.get(e, errorType, appendRefusal(append(room[:0], extra...), e)).add...)
	default:
		m.events.Add(ctx, 1, s.add...)
	}
	if s.answer != nil {
		m.cacheCalls.counter.Add(ctx, 1, s.answer...)
	}
	if e.Class == telemetry.ClassReload {
		m.recordLoad(ctx, e)
	}
}

// errorTypeOf names the reason that an execution stopped rather than its failure, as an error's own type does.
// So an attempt that only a drain kept from a retry does not look like one whose retries ran out.
func (m *metrics) errorTypeOf(e *telemetry.Event) string {
	switch {
	case e.Class == telemetry.ClassGaveUp && e.Reason == outcome.ErrDrained.Error():
		return m.errorTypes.of(outcome.ErrDrained)
	case e.Err != nil:
		return m.errorTypes.of(e.Err)
	}
	return ""
}

// recordLoad keeps how the latest load ended. A bad file is reported once, but stays bad until it is mended.
func (m *metrics) recordLoad(ctx context.Context, e *telemetry.Event) {
	var refused int64
	if e.Err != nil {
		refused = 1
	}
	m.fileRefused.Record(ctx, refused, metric.WithAttributes(sourceAttributes(nil, e.Source)...))
}

// appendRefusal appends the priority and the reason of a refused call.
func appendRefusal(attrs []attribute.KeyValue, e *telemetry.Event) []attribute.KeyValue {
	for _, a := range e.Attrs {
		if a.Key == telemetry.AttrLimiterPriority || a.Key == telemetry.AttrLimiterReason {
			attrs = append(attrs, attribute.String(a.Key, a.Value.String()))
		}
	}
	return attrs
}
