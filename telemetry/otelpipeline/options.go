package otelpipeline

import (
	"context"
	"reflect"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
)

// scope is the instrumentation scope of all three signals.
const scope = "github.com/holdfast/holdfast/telemetry/otelpipeline"

// Options says where telemetry goes. A nil provider is the global one, so the
// zero value is ready to use.
type Options struct {
	// MeterProvider receives the listener's metrics.
	MeterProvider metric.MeterProvider
	// LoggerProvider receives the listener's log records. One from log/noop turns them off.
	LoggerProvider log.LoggerProvider
	// TracerProvider receives the spans of [NewSpan].
	TracerProvider trace.TracerProvider
	// MetricAttributes, if set, returns more attributes for an event's
	// measurements. Each distinct value makes new series, so take values from
	// small fixed sets. A built-in attribute wins over one of the same name.
	// The function is called concurrently, and its result is never changed.
	// It does not apply to gauges or to resilience.cache.calls.
	// Return a slice built beforehand to avoid an allocation.
	MetricAttributes func(context.Context, telemetry.Event) []attribute.KeyValue
}

// Validate reports every invalid field.
func (o Options) Validate() error {
	var p check.Problems
	provider := func(field string, value any) {
		if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer && v.IsNil() {
			p.Addf(field, "is a nil pointer: leave it unset for the global provider")
		}
	}
	provider("MeterProvider", o.MeterProvider)
	provider("LoggerProvider", o.LoggerProvider)
	provider("TracerProvider", o.TracerProvider)
	return p.Err()
}
