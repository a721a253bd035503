package otelpipeline

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/telemetry"
)

// Listener turns events into metrics and log records, and exports the gauges of
// strategies. It is safe for concurrent use, and pipelines can share one. Make
// one with [NewListener].
type Listener struct {
	metrics *metrics
	gauges  *gauges
	logs    logs
}

// NewListener creates the instruments and returns a listener for a pipeline's
// options.
func NewListener(opts Options) (*Listener, error) {
	if err := opts.Validate(); err != nil {
		return nil, fmt.Errorf("otelpipeline: %w", err)
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	if opts.LoggerProvider == nil {
		opts.LoggerProvider = otel.GetLoggerProvider()
	}
	meter := opts.MeterProvider.Meter(scope)
	m, err := newMetrics(meter, opts.MetricAttributes)
	if err != nil {
		return nil, fmt.Errorf("otelpipeline: creating instruments: %w", err)
	}
	return &Listener{metrics: m, gauges: &gauges{meter: meter}, logs: newLogs(opts.LoggerProvider.Logger(scope))}, nil
}

// Handle records e. The zero Listener drops it.
func (l *Listener) Handle(ctx context.Context, e telemetry.Event) {
	if l.metrics == nil || e.Severity <= telemetry.None {
		return
	}
	if e.Name != telemetry.PipelineExecuting {
		l.metrics.record(ctx, &e)
	}
	if l.logs.enabled(ctx, &e) {
		l.logs.write(ctx, &e)
	}
}

// Watch implements [telemetry.Watcher], so building a pipeline calls it. Read is
// called now and at each collection, until it returns false. The counts of several
// with one source add up.
func (l *Listener) Watch(source telemetry.Source, read func() ([]telemetry.Gauge, bool)) {
	if l.gauges == nil || read == nil {
		return
	}
	if first, ok := read(); ok {
		l.metrics.cacheCalls.start(source, first)
		l.gauges.watch(&reader{source: source, read: read}, first)
	}
}
