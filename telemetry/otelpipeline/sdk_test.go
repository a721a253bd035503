package otelpipeline_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

const (
	pipelineDuration = "resilience.pipeline.duration"
	attemptDuration  = "resilience.strategy.attempt.duration"
	retryDelay       = "resilience.strategy.retry.delay"
	events           = "resilience.strategy.events"
)

// sdk is the real OpenTelemetry SDK, exporting to memory.
type sdk struct {
	testing.TB
	opts   otelpipeline.Options
	reader *sdkmetric.ManualReader
	spans  *tracetest.SpanRecorder
	logs   logExporter
}

func newSDK(tb testing.TB, views ...sdkmetric.View) *sdk {
	tb.Helper()
	s := &sdk{TB: tb, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	s.opts = otelpipeline.Options{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader), sdkmetric.WithCardinalityLimit(0), sdkmetric.WithView(views...)),
		LoggerProvider: sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewSimpleProcessor(&s.logs))),
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans)),
	}
	return s
}

func (s *sdk) withoutLogs() *sdk {
	s.opts.LoggerProvider = nil
	return s
}

func (s *sdk) listener() *otelpipeline.Listener {
	l, err := otelpipeline.NewListener(s.opts)
	require.NoError(s, err)
	return l
}

func (s *sdk) pipeline(strategies ...pipeline.Strategy[int]) *pipeline.Pipeline[int] {
	return pipeline.Must(pipeline.New(pipeline.Options{Name: "users", Listeners: []telemetry.Listener{s.listener()}}, strategies...))
}

func (s *sdk) metric(name string) metricdata.Metrics {
	var data metricdata.ResourceMetrics
	require.NoError(s, s.reader.Collect(s.Context(), &data))
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				return m
			}
		}
	}
	return metricdata.Metrics{}
}

func (s *sdk) histogram(name string) []metricdata.HistogramDataPoint[float64] {
	h, _ := s.metric(name).Data.(metricdata.Histogram[float64])
	return h.DataPoints
}

// counts gives the number of measurements in each series of an instrument.
func (s *sdk) counts(name string) map[string]int {
	counts := map[string]int{}
	for _, p := range s.histogram(name) {
		counts[encode(p.Attributes.ToSlice())] = int(p.Count)
	}
	sum, _ := s.metric(name).Data.(metricdata.Sum[int64])
	for _, p := range sum.DataPoints {
		counts[encode(p.Attributes.ToSlice())] = int(p.Value)
	}
	return counts
}

func encode(attrs []attribute.KeyValue) string {
	set := attribute.NewSet(attrs...)
	return set.Encoded(attribute.DefaultEncoder())
}

type logExporter struct{ records []sdklog.Record }

// Export refuses a done context, as the stdout and OTLP exporters do.
func (e *logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for i := range records {
		e.records = append(e.records, records[i].Clone())
	}
	return nil
}
func (*logExporter) Shutdown(context.Context) error   { return nil }
func (*logExporter) ForceFlush(context.Context) error { return nil }

// failing returns an operation whose first n attempts give err.
func failing(n int, err error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		if pipeline.Attempt(ctx) < n {
			return 0, err
		}
		return 1, nil
	}
}
