package otelpipeline_test

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

func retries(n int) pipeline.Strategy[int] { return retry.New(retry.Options[int]{MaxRetryAttempts: n}) }

func TestRetryFeedsFourInstrumentsAndItsOwnHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, hooked := newSDK(t), 0
		p := s.pipeline(retry.New(retry.Options[int]{
			MaxRetryAttempts: 3, Delay: 2 * time.Second, OnRetry: func(retry.Retrying[int]) { hooked++ },
		}))
		_, err := p.Execute(pipeline.WithOperationKey(t.Context(), "Get"), func(ctx context.Context) (int, error) {
			time.Sleep(time.Second)
			return failing(1, context.DeadlineExceeded)(ctx)
		})
		require.NoError(t, err)
		assert.Equal(t, 1, hooked)

		const from = ",operation.key=Get,pipeline.name=users"
		assert.Equal(t, map[string]int{"event.name=PipelineExecuted,event.severity=Information" + from: 1}, s.counts(pipelineDuration))
		assert.Equal(t, map[string]int{
			"attempt.handled=true,attempt.number=0,error.type=timeout,event.name=ExecutionAttempt,event.severity=Warning" + from + ",strategy.kind=retry,strategy.name=retry": 1,
			"attempt.handled=false,attempt.number=1,event.name=ExecutionAttempt,event.severity=Information" + from + ",strategy.kind=retry,strategy.name=retry":               1,
		}, s.counts(attemptDuration))
		require.Len(t, s.counts(events), 1)
		assert.Equal(t, s.counts(events), s.counts(retryDelay))
		for name, seconds := range map[string]float64{pipelineDuration: 4, attemptDuration: 1, retryDelay: 2} {
			assert.InDelta(t, seconds, s.histogram(name)[0].Sum, 1e-9, name)
			assert.Equal(t, "s", s.metric(name).Unit)
		}
	})
}

func TestRefusalsAreCountedByPriorityAndReason(t *testing.T) {
	s, l := newSDK(t), limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})
	p := s.pipeline(limiter.New(limiter.Options[int]{Limiter: l}))
	_, err := l.Acquire(pipeline.From(t.Context()))
	require.NoError(t, err)
	for _, level := range []priority.Level{priority.Low, priority.Critical, priority.Low} {
		_, err = p.Execute(priority.With(t.Context(), level), failing(0, nil))
		require.ErrorIs(t, err, limiter.ErrAtCapacity)
	}
	const before, after = "error.type=rejected,event.name=OnRateLimiterRejected,event.severity=Error,", "pipeline.name=users,strategy.kind=limiter,strategy.name=limiter"
	assert.Equal(t, map[string]int{
		before + "limiter.priority=low,limiter.reason=queue_full," + after:      2,
		before + "limiter.priority=critical,limiter.reason=queue_full," + after: 1,
	}, s.counts("resilience.limiter.refusals"))
	assert.Equal(t, map[string]int{before + after: 3}, s.counts(events), "this series keeps its attributes")
}

func TestURLsAndErrorTextsAddNoSeries(t *testing.T) {
	series := func(calls int) (n int) {
		s := newSDK(t).withoutLogs()
		p := s.pipeline(retries(1))
		for i := range calls {
			_, err := p.Execute(t.Context(), failing(2, &url.Error{URL: "/users/" + strconv.Itoa(i), Err: fmt.Errorf("no user %d", i)}))
			require.Error(t, err)
		}
		for _, name := range []string{pipelineDuration, attemptDuration, retryDelay, events} {
			n += len(s.counts(name))
		}
		return n
	}
	assert.Equal(t, 5, series(10))
	assert.Equal(t, 5, series(10_000))
}

func TestBucketsSeparateMillisecondsFromMinutes(t *testing.T) {
	s := newSDK(t)
	l := s.listener()
	for name, event := range map[string]string{
		pipelineDuration: telemetry.PipelineExecuted, attemptDuration: telemetry.ExecutionAttempt, retryDelay: telemetry.OnRetry,
	} {
		for _, d := range []time.Duration{2 * time.Millisecond, 40 * time.Millisecond, 900 * time.Millisecond, 10 * time.Minute} {
			l.Handle(t.Context(), telemetry.Event{Name: event, Duration: d, Delay: d})
		}
		point := s.histogram(name)[0]
		assert.EqualValues(t, 4, point.Count)
		for _, n := range point.BucketCounts {
			assert.LessOrEqual(t, n, uint64(1), name)
		}
	}
}

func TestAttemptNumberIsCapped(t *testing.T) {
	s := newSDK(t)
	_, err := s.pipeline(retries(retry.Unlimited)).Execute(t.Context(), failing(100, io.EOF))
	require.NoError(t, err)
	assert.Len(t, s.counts(events), 11)
}

type codeError int

func (codeError) Error() string       { return "text" }
func (e codeError) ErrorType() string { return strconv.Itoa(int(e)) }

func TestErrorTypesPastTheLimitBecomeOther(t *testing.T) {
	s := newSDK(t).withoutLogs()
	l := s.listener()
	for i := range 200 {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Err: codeError(i)})
	}
	l.Handle(t.Context(), telemetry.Event{Name: "E", Err: context.Canceled})
	counts := s.counts(events)
	assert.Len(t, counts, 130)
	assert.Equal(t, 72, counts["error.type=_OTHER,event.name=E,event.severity=Information"])
	assert.Equal(t, 1, counts["error.type=canceled,event.name=E,event.severity=Information"])
}

func TestWaiterErrorsKeepTheirTypePastTheLimit(t *testing.T) {
	s := newSDK(t).withoutLogs()
	l := s.listener()
	for i := range 200 {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Err: codeError(i)})
	}
	for name, err := range map[string]error{
		"wait_failed":            &waiter.FailedError{},
		"wait_attempts_exceeded": &waiter.MaxAttemptsExceededError{},
		"wait_time_exceeded":     &waiter.MaxWaitExceededError{},
	} {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Err: err})
		assert.Equal(t, 1, s.counts(events)["error.type="+name+",event.name=E,event.severity=Information"], name)
	}
}

func TestKindSeparatesStrategiesOfOneName(t *testing.T) {
	s := newSDK(t)
	l := s.listener()
	for _, kind := range []string{"retry", "waiter", "retry"} {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Source: telemetry.Source{Strategy: "job"}, StrategyKind: kind})
	}
	assert.Equal(t, map[string]int{
		"event.name=E,event.severity=Information,strategy.kind=retry,strategy.name=job":  2,
		"event.name=E,event.severity=Information,strategy.kind=waiter,strategy.name=job": 1,
	}, s.counts(events))
}

func TestNothingIsLostPastTheCacheLimit(t *testing.T) {
	const keys, writers = 4500, 3
	s := newSDK(t).withoutLogs()
	l := s.listener()
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for i := range keys {
				l.Handle(t.Context(), telemetry.Event{Name: "E", OperationKey: strconv.Itoa(i)})
			}
		})
	}
	wg.Wait()
	counts := s.counts(events)
	require.Len(t, counts, keys)
	for key, n := range counts {
		require.Equal(t, writers, n, key)
	}
	assert.Equal(t, 4096, l.Cached())
}

func TestMetricAttributesAreAddedButReplaceNone(t *testing.T) {
	s := newSDK(t)
	tier := "gold"
	s.opts.MetricAttributes = func(context.Context, telemetry.Event) []attribute.KeyValue {
		return []attribute.KeyValue{attribute.String("tier", tier), attribute.String("event.name", "mine"), {}}
	}
	l := s.listener()
	for _, tier = range []string{"gold", "free", "gold", "\xff"} {
		l.Handle(t.Context(), telemetry.Event{Name: "E", Source: telemetry.Source{Instance: "a\xff"}})
	}
	const prefix = "event.name=E,event.severity=Information,pipeline.instance=a\uFFFD,tier="
	assert.Equal(t, map[string]int{prefix + "gold": 2, prefix + "free": 1, prefix + "\uFFFD": 1}, s.counts(events))
	assert.Equal(t, 3, l.Cached())
}

func TestNilPointerProviderIsRefused(t *testing.T) {
	_, err := otelpipeline.NewListener(otelpipeline.Options{MeterProvider: (*sdkmetric.MeterProvider)(nil)})
	assert.ErrorContains(t, err, "MeterProvider is a nil pointer")
}
