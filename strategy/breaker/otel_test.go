package breaker_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

// spans keeps the span of the latest log record of each event.
type spans struct {
	sdklog.Exporter
	of map[string]trace.SpanContextConfig
}

func (s spans) Export(_ context.Context, records []sdklog.Record) error {
	for _, r := range records {
		s.of[r.EventName()] = trace.SpanContextConfig{TraceID: r.TraceID(), SpanID: r.SpanID()}
	}
	return nil
}

func TestEachChangeCarriesTheTraceOfItsCall(t *testing.T) {
	logs := spans{of: map[string]trace.SpanContextConfig{}}
	listener, err := otelpipeline.NewListener(otelpipeline.Options{
		LoggerProvider: sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewSimpleProcessor(logs))),
	})
	require.NoError(t, err)
	fake := clockwork.NewFakeClock()
	p := pipeline.Must(pipeline.New(pipeline.Options{Clock: fake, Listeners: []telemetry.Listener{listener}}, breaker.New(inARow(1))))
	tracer := sdktrace.NewTracerProvider().Tracer("test")
	traced := func(op func(context.Context) (int, error)) trace.SpanContextConfig {
		ctx, span := tracer.Start(t.Context(), "call")
		defer span.End()
		_, _ = p.Execute(ctx, op)
		return trace.SpanContextConfig{TraceID: span.SpanContext().TraceID(), SpanID: span.SpanContext().SpanID()}
	}

	opening := traced(fail)
	fake.Advance(5 * time.Second)
	closing := traced(succeed)

	require.NotEqual(t, opening.TraceID, closing.TraceID)
	assert.Equal(t, opening, logs.of[breaker.OnCircuitOpened])
	assert.Equal(t, closing, logs.of[breaker.OnCircuitHalfOpened])
	assert.Equal(t, closing, logs.of[breaker.OnCircuitClosed])
}

func TestGaugeFollowsTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(1))
		read := func() map[string]int64 { return gauges(options{Circuit: r.Circuit}) }
		assert.Equal(t, map[string]int64{"closed": 1}, read())
		r.play("x")
		assert.Equal(t, map[string]int64{"open": 1}, read())
		time.Sleep(5*time.Second - time.Nanosecond)
		assert.Equal(t, map[string]int64{"open": 1}, read())
		time.Sleep(time.Nanosecond)
		assert.Equal(t, map[string]int64{"half_open": 1}, read(), "the break is over, though no call has come")
		probe := r.hold()
		assert.Equal(t, map[string]int64{"half_open": 1}, read())
		probe(nil)
		r.Isolate()
		time.Sleep(24 * time.Hour)
		assert.Equal(t, map[string]int64{"isolated": 1}, read())
	})
}

func TestOpeningNamesTheErrorThatAResultStandsFor(t *testing.T) {
	opts := inARow(1)
	opts.ShouldHandle = func(a arguments) bool { return a.Outcome.Value == 1 }
	var opened error
	opts.OnStateChange = func(c breaker.StateChange) { opened = c.Err }
	r := newRig(t, opts)

	_, err := r.WithResultError(func(pipeline.Context, int) error { return errDown }).Execute(t.Context(), succeed)

	require.NoError(t, err)
	assert.Equal(t, errDown, opened)
	events := r.events.Events()
	i := slices.IndexFunc(events, func(e telemetry.Event) bool { return e.Name == breaker.OnCircuitOpened })
	require.GreaterOrEqual(t, i, 0)
	assert.Equal(t, errDown, events[i].Err)
}
