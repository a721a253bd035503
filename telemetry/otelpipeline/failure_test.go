package otelpipeline_test

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

func TestCancelledExecutionKeepsItsLogRecords(t *testing.T) {
	s := newSDK(t)
	ctx, cancel := context.WithCancel(t.Context())
	ctx, span := s.opts.TracerProvider.Tracer("test").Start(ctx, "call")
	defer span.End()
	_, err := s.pipeline(retry.New(retry.Defaults[int]())).Execute(ctx, func(context.Context) (int, error) {
		cancel()
		return 0, ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, s.logs.records, 3)
	assert.Equal(t, telemetry.PipelineExecuted, s.logs.records[2].EventName())
	assert.Equal(t, span.SpanContext().SpanID(), s.logs.records[2].SpanID())
}

type pointerError struct{ text string }

func (e *pointerError) Error() string     { return e.text }
func (e *pointerError) ErrorType() string { return e.text }

func TestNilPointerAsAnErrorReachesAllThreeSignals(t *testing.T) {
	s := newSDK(t)
	_, _ = s.pipeline(otelpipeline.NewSpan[int]("call", s.opts)).Execute(t.Context(), failing(1, (*pointerError)(nil)))
	assert.Contains(t, fmt.Sprint(s.counts(pipelineDuration)), "error.type=*otelpipeline_test.pointerError")
	assert.Len(t, s.logs.records, 2)
	assert.Equal(t, "<nil>", s.spans.Ended()[0].Status().Description)
}

func TestExhaustedBudgetKeepsItsErrorTypePastTheLimit(t *testing.T) {
	s := newSDK(t).withoutLogs()
	p := s.pipeline(retry.New(retry.Options[int]{MaxRetryAttempts: 3, Budget: budget.New(budget.Options{Capacity: 1, Ratio: 1})}))
	for i := range 200 {
		_, _ = p.Execute(t.Context(), failing(1, retry.Permanent(&pointerError{strconv.Itoa(i)})))
	}
	_, err := p.Execute(t.Context(), failing(9, io.EOF))
	require.ErrorIs(t, err, budget.ErrExhausted)
	series := fmt.Sprint(s.counts(pipelineDuration))
	assert.Contains(t, series, "error.type=_OTHER")
	assert.Contains(t, series, "error.type=budget_exhausted")
}

func TestResultThatStandsForAnErrorIsAFailureInAllThreeSignals(t *testing.T) {
	s := newSDK(t)
	p := s.pipeline(s.span()).WithResultError(func(_ pipeline.Context, status int) error { return codeError(status) })

	_, err := p.Execute(t.Context(), func(context.Context) (int, error) { return 503, nil })

	require.NoError(t, err)
	assert.Equal(t, map[string]int{
		"error.type=503,event.name=PipelineExecuted,event.severity=Warning,pipeline.name=users": 1,
	}, s.counts(pipelineDuration))
	span := s.spans.Ended()[0]
	assert.Equal(t, "attempt.number=0,error.type=503", encode(span.Attributes()))
	assert.Equal(t, codes.Error, span.Status().Code)
	var logged []attribute.KeyValue
	s.logs.records[1].WalkAttributes(func(kv attribute.KeyValue) bool {
		logged = append(logged, kv)
		return true
	})
	assert.Contains(t, logged, attribute.String("error.type", "503"))
}

func TestStatusesOfHTTPAndGRPCKeepTheirTypePastTheLimit(t *testing.T) {
	s := newSDK(t).withoutLogs()
	l := s.listener()
	for i := range 200 {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Err: codeError(i)})
	}
	for name, kept := range map[string]bool{
		"408": true, "503": true, "599": true, "NOT_FOUND": true, "INTERNAL": true, "600": false, "5xx": false, "5030": false,
	} {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Err: &pointerError{name}})
		_, found := s.counts(events)["error.type="+name+",event.name=E,event.severity=Information"]
		assert.Equal(t, kept, found, name)
	}
}
