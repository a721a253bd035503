package otelpipeline_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

func (s *sdk) span() pipeline.Strategy[int] { return otelpipeline.NewSpan[int]("Get", s.opts) }

func TestSpanInsideRetryGivesOneForEachAttempt(t *testing.T) {
	s := newSDK(t)
	ctx, caller := s.opts.TracerProvider.Tracer("test").Start(t.Context(), "caller")
	defer caller.End()
	var seen []trace.SpanContext
	_, err := s.pipeline(retries(3), s.span()).Execute(ctx, func(ctx context.Context) (int, error) {
		seen = append(seen, trace.SpanContextFromContext(ctx))
		return failing(1, errors.New("bad \xff"))(ctx)
	})
	require.NoError(t, err)
	spans := s.spans.Ended()
	require.Len(t, spans, 2)
	for i, span := range spans {
		assert.Equal(t, "Get", span.Name())
		assert.Equal(t, caller.SpanContext(), span.Parent())
		assert.Equal(t, seen[i], span.SpanContext())
	}
	assert.Equal(t, "attempt.number=0,error.type=*errors.errorString", encode(spans[0].Attributes()))
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "bad \uFFFD"}, spans[0].Status())
	assert.Equal(t, "attempt.number=1", encode(spans[1].Attributes()))
	assert.Equal(t, codes.Unset, spans[1].Status().Code)
}

func TestCancellationIsNotASpanError(t *testing.T) {
	s := newSDK(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.pipeline(s.span()).Execute(ctx, func(ctx context.Context) (int, error) {
		cancel()
		return 0, ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, s.spans.Ended(), 1)
	assert.Equal(t, codes.Unset, s.spans.Ended()[0].Status().Code)
}

func TestSpanEndsOnPanicAndGoexit(t *testing.T) {
	s := newSDK(t)
	p := s.pipeline(s.span())
	assert.PanicsWithValue(t, "result", func() {
		_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { panic("result") })
	})
	var wg sync.WaitGroup
	wg.Go(func() {
		_, _ = p.Execute(t.Context(), func(context.Context) (int, error) {
			runtime.Goexit()
			return 0, nil
		})
	})
	wg.Wait()
	require.Len(t, s.spans.Ended(), 2)
	for _, span := range s.spans.Ended() {
		assert.Equal(t, codes.Error, span.Status().Code)
		assert.Empty(t, span.Events(), "the panic's value must stay out")
	}
}

func TestSpanNeedsAName(t *testing.T) {
	_, err := pipeline.New(pipeline.Options{}, otelpipeline.NewSpan[int]("", otelpipeline.Options{}))
	assert.ErrorContains(t, err, `"span": name is empty`)
}

func TestSpanKeepsTheRulesForStrategies(t *testing.T) {
	pipelinetest.Check(t, func() pipeline.Strategy[int] { return newSDK(t).span() })
}

func TestSpanInsideATimeLimitFailsWhenThatRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		p := s.pipeline(timeout.New(timeout.Options[int]{Timeout: time.Second}), s.span())
		_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		span := s.spans.Ended()[0]
		assert.Equal(t, "attempt.number=0,error.type=timeout", encode(span.Attributes()))
		assert.Equal(t, codes.Error, span.Status().Code)
	})
}

func TestSpanDiscardsAResultWhoseMeaningPanics(t *testing.T) {
	s := newSDK(t)
	var discarded []int
	p := s.pipeline(s.span()).WithDiscard(func(v int) { discarded = append(discarded, v) }).
		WithResultError(func(pipeline.Context, int) error { panic("boom") })
	assert.PanicsWithValue(t, "boom", func() { _, _ = p.Execute(t.Context(), failing(0, nil)) })
	assert.Equal(t, []int{1}, discarded)
	assert.Len(t, s.spans.Ended(), 1)
}
