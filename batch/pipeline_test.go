package batch_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

// counting counts the executions of a pipeline.
func counting(n *atomic.Int64) pipeline.Strategy[any] {
	return pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
		n.Add(1)
		return next.Call(ctx)
	})
}

func rate(opts limiter.RateOptions) pipeline.Strategy[any] {
	return limiter.New(limiter.Options[any]{Limiter: limiter.NewRate(opts)})
}

func TestAQuotaSetsThePaceAndCostsNoItem(t *testing.T) {
	for name, c := range map[string]struct {
		quota  limiter.RateOptions
		within time.Duration
	}{
		"queued":        {limiter.RateOptions{Limit: 100, Period: time.Second, Burst: 1, MaxQueue: 100}, 12 * time.Second},
		"rejecting":     {limiter.RateOptions{Limit: 100, Period: time.Second}, 12 * time.Second},
		"evenly spaced": {limiter.RateOptions{Limit: 100, Period: time.Second, Burst: 1}, 40 * time.Second},
		"hourly":        {limiter.RateOptions{Limit: 6, Period: time.Hour, Burst: 995}, time.Hour},
	} {
		bubble(t, name, func(t *testing.T) {
			var executions atomic.Int64
			w := &world{uneven: true}
			failures, err := w.run(t.Context(), t, 1000, batch.Options{Workers: 50, Pipeline: through(counting(&executions), rate(c.quota))})
			require.NoError(t, err)
			assert.Empty(t, failures)
			assert.Less(t, w.took, c.within)
			assert.Less(t, executions.Load(), int64(4000))
		})
	}
}

func TestEndlessRejectionsEndTheBatchWithoutSpinning(t *testing.T) {
	for _, items := range []int{1, 3000} {
		bubble(t, fmt.Sprint(items), func(t *testing.T) {
			var executions atomic.Int64
			refuse := pipeline.StrategyFunc[any](func(pipeline.Context, pipeline.Next[any]) outcome.Outcome[any] {
				return outcome.Outcome[any]{Err: outcome.ErrRejected}
			})
			w := new(world)
			_, err := w.run(t.Context(), t, items, batch.Options{Pipeline: through(counting(&executions), refuse)})
			require.ErrorIs(t, err, batch.ErrOutage)
			require.ErrorIs(t, err, outcome.ErrRejected)
			assert.InDelta(t, 300, w.took.Seconds(), 3)
			assert.Less(t, executions.Load(), int64(5*300))
		})
	}
}

func TestOneKeysRejectionsDoNotSlowTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		failures, err := batch.Run(t.Context(), count(2000), func(ctx context.Context, i int) error {
			switch {
			case i%5 != 0:
				assert.Less(t, time.Since(began), 5*time.Second)
			case time.Since(began) < time.Minute:
				return outcome.ErrRejected
			}
			return sleep(ctx, ms)
		}, batch.Options{})
		require.NoError(t, err)
		assert.Empty(t, failures)
	})
}

func TestPipelinesThatRepeatLoseNothingEither(t *testing.T) {
	for name, strategy := range map[string]func() pipeline.Strategy[any]{
		"standard": func() pipeline.Strategy[any] { return standard.New(standard.Defaults[any]()) },
		"worker":   func() pipeline.Strategy[any] { return standard.New(standard.WorkerDefaults[any]()) },
		"retry": func() pipeline.Strategy[any] {
			return retry.New(retry.Options[any]{MaxRetryAttempts: 3, Delay: 10 * ms})
		},
		"hedge": func() pipeline.Strategy[any] { return hedge.New(hedge.Defaults[any]()) },
	} {
		bubble(t, name, func(t *testing.T) {
			w := &world{bad: func(i int) bool { return i%400 == 7 }, outageAt: 1000, outage: 2 * time.Minute}
			failures, err := w.run(t.Context(), t, 2000, batch.Options{Pipeline: through(strategy())})
			require.NoError(t, err)
			w.requireOnlyBad(t, failures)
			assert.Less(t, w.callsWhileDown, 1200)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAWriteRunsOnceAndStopsOnlyItsOwnRetries(t *testing.T) {
	declare := func(ctx context.Context, sent func()) error {
		pipeline.SetRepeatable(ctx, false)
		sent()
		return errDown
	}
	for name, write := range map[string]func(ctx context.Context, sent func()) error{
		"declared": declare,
		"nested": func(ctx context.Context, sent func()) error {
			_ = pipeline.Run(ctx, through(), func(ctx context.Context) error { return declare(ctx, sent) })
			return errDown
		},
		"a lost POST whose error is replaced": func(ctx context.Context, sent func()) error {
			transport, err := resilienthttp.NewTransport(resilienthttp.Options{Base: roundTripper(func(*http.Request) (*http.Response, error) {
				sent()
				return nil, io.ErrUnexpectedEOF
			})})
			require.NoError(t, err)
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://shop.test/orders", nil)
			require.NoError(t, err)
			_, err = transport.RoundTrip(req) //nolint:bodyclose // There is no response.
			assert.ErrorIs(t, err, outcome.ErrUnknown)
			return errDown
		},
	} {
		for with, p := range map[string]*pipeline.Pipeline[any]{"alone": nil, "under a retry": through(retry.New(retry.Defaults[any]()))} {
			bubble(t, name+", "+with, func(t *testing.T) {
				var writes, reads atomic.Int64
				err := retry.Do(t.Context(), func(ctx context.Context) error {
					failures, err := batch.Run(ctx, count(2), func(ctx context.Context, i int) error {
						if i == 0 {
							return write(ctx, func() { writes.Add(1) })
						}
						if reads.Add(1) < 7 {
							return errFlaky
						}
						return nil
					}, batch.Options{Pipeline: p})
					require.NoError(t, err)
					require.Equal(t, []int{0}, itemsOf(failures))
					return errBad
				})
				require.ErrorIs(t, err, errBad)
				assert.EqualValues(t, 1, writes.Load())
				assert.EqualValues(t, 7, reads.Load())
			})
		}
	}
}

func TestAnOutageCostsFewWritesThatCannotBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(2 * time.Minute)
		failures, err := batch.Run(t.Context(), count(1000), func(context.Context, int) error {
			if time.Now().Before(recovery) {
				return outcome.ErrUnknown
			}
			return nil
		}, batch.Options{})
		require.NoError(t, err)
		require.NotEmpty(t, failures)
		assert.Less(t, len(failures), 50)
		for _, f := range failures {
			require.Equal(t, 1, f.Attempts)
		}
	})
}

func TestThePipelinesClockDrivesTheWaits(t *testing.T) {
	fail := func(context.Context, int) error { return errDown }
	bubble(t, "a clockwork fake", func(t *testing.T) {
		fake, began, ended := clockwork.NewFakeClock(), time.Now(), make(chan error, 1)
		p, fakeBegan := pipeline.Must(pipeline.New[any](pipeline.Options{Clock: fake})), fake.Now()
		go func() {
			_, err := batch.Run(t.Context(), count(1), fail, batch.Options{Pipeline: p, MaxOutage: time.Minute})
			ended <- err
		}()
		for synctest.Wait(); len(ended) == 0; synctest.Wait() {
			fake.Advance(time.Second)
		}
		require.ErrorIs(t, <-ended, batch.ErrOutage)
		assert.InDelta(t, 61, fake.Since(fakeBegan).Seconds(), 1)
		assert.Zero(t, time.Since(began))
	})
	t.Run("one that skips sleeps, from the execution around", func(t *testing.T) {
		clock := pipelinetest.NewClock()
		began := clock.Now()
		err := pipeline.Run(t.Context(), pipeline.Must(pipeline.New[any](pipeline.Options{Clock: clock})), func(ctx context.Context) error {
			_, err := batch.Run(ctx, count(50), fail, batch.Options{})
			return err
		})
		require.ErrorIs(t, err, batch.ErrOutage)
		assert.GreaterOrEqual(t, clock.Now().Sub(began), 5*time.Minute)
	})
}

func TestProgressReachesTheHookAndTheListeners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			events pipelinetest.Recorder
			seen   []batch.Progress
		)
		w := &world{bad: between(3, 4), outageAt: 100, outage: time.Minute}
		_, err := w.run(t.Context(), t, 300, batch.Options{
			Pipeline:   pipeline.Must(pipeline.New[any](pipeline.Options{Name: "import", Listeners: []telemetry.Listener{&events}})),
			OnProgress: func(_ context.Context, p batch.Progress) { seen = append(seen, p) },
		})
		require.NoError(t, err)
		assert.Equal(t, batch.Progress{Done: 299, Failed: 1}, seen[len(seen)-1])
		assert.True(t, seen[100].Paused)
		for _, name := range []string{batch.OnBatchPaused, batch.OnBatchResumed, batch.OnItemFailed} {
			require.Len(t, events.Named(name), 1, name)
		}
		assert.NotEmpty(t, events.Named(telemetry.OnRetry))
		progress := events.Named(batch.OnBatchProgress)
		last := progress[len(progress)-1]
		assert.Equal(t, "[batch.done=299 batch.failed=1 batch.waiting=0]", fmt.Sprint(last.Attrs))
		assert.Equal(t, telemetry.Source{Pipeline: "import", Strategy: "batch"}, last.Source)
		for _, e := range events.Events() {
			require.NotEqual(t, telemetry.ClassUnset, e.Class, e.Name)
		}
	})
}
