package standard_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/standard"
)

// work has some workers share the items, and returns how many failed.
func work(ctx context.Context, p *pipeline.Pipeline[int], workers, items int, op func(ctx context.Context, item int) error) int64 {
	var (
		next, failed atomic.Int64
		wg           sync.WaitGroup
	)
	for range workers {
		wg.Go(func() {
			for item := int(next.Add(1)); item <= items; item = int(next.Add(1)) {
				if _, err := p.Execute(ctx, func(ctx context.Context) (int, error) { return 0, op(ctx, item) }); err != nil {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return failed.Load()
}

func TestWorkersLoseNoItemInAnOutage(t *testing.T) {
	const outage = 280 * time.Second
	counts := []int{1, 8, 500}
	if testing.Short() {
		counts = counts[:2]
	}
	for name, fail := range map[string]func(context.Context) error{
		"refusing": func(context.Context) error { return errDown },
		"hanging":  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"overloaded": func(context.Context) error {
			return outcome.Mark(outcome.WithRetryAfter(errDown, 40*time.Second), outcome.KindOverloaded)
		},
	} {
		for _, workers := range counts {
			t.Run(fmt.Sprint(name, workers), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					lasts := outage
					if name == "overloaded" {
						lasts -= 40 * time.Second // The last hint must fit too.
					}
					var calls atomic.Int64
					down := time.Now().Add(time.Second)
					failed := work(t.Context(), build(t, standard.WorkerDefaults[int]()), workers, 12*workers, func(ctx context.Context, item int) error {
						if at := time.Since(down); at >= 0 && at < lasts {
							calls.Add(1)
							return fail(ctx)
						}
						time.Sleep(time.Duration(1+item%7) * 100 * time.Millisecond)
						return nil
					})
					assert.Zero(t, failed)
					assert.Positive(t, calls.Load())
					assert.Less(t, calls.Load(), int64(5*workers+100))
				})
			})
		}
	}
}

func TestABadItemHoldsAWorkerOnlyBrieflyWhileOthersSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		began := time.Now()
		failed := work(t.Context(), build(t, standard.WorkerDefaults[int]()), 4, 1000, func(_ context.Context, item int) error {
			if item == 10 {
				calls.Add(1)
				return errDown
			}
			time.Sleep(10 * time.Millisecond)
			return nil
		})
		assert.EqualValues(t, 1, failed)
		assert.InDelta(t, 5, calls.Load(), 1)
		assert.Less(t, time.Since(began), 5*time.Second)
	})
}

func TestAnAnswerGetsOnlyTheUsualRetriesFromALoneWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := standard.WorkerDefaults[int]()
		opts.ShouldHandle = predicate.Is[int](errDown)
		calls, err := run(t.Context(), build(t, opts), outcome.Mark(errDown, outcome.KindAnswered))
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, 4, calls)
	})
}

func TestAnotherRoutesSuccessesDoNotSpendTheRetriesOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, recovery := build(t, standard.WorkerDefaults[int]()), time.Now().Add(time.Minute)
		var wg sync.WaitGroup
		wg.Go(func() {
			work(pipeline.WithRoute(t.Context(), "up"), p, 2, 1000, func(context.Context, int) error { time.Sleep(100 * time.Millisecond); return nil })
		})
		assert.Zero(t, work(pipeline.WithRoute(t.Context(), "down"), p, 2, 10, func(context.Context, int) error {
			if time.Now().Before(recovery) {
				return errDown
			}
			return nil
		}))
		wg.Wait()
	})
}

func TestWorkersWaitForTheCircuitOfAClientThatTheyCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 2 * time.Minute
		client, down := build(t, standard.Defaults[int]()), time.Now().Add(time.Second)
		failed := work(t.Context(), build(t, standard.WorkerDefaults[int]()), 8, 2000, func(ctx context.Context, _ int) error {
			_, err := client.Execute(ctx, func(context.Context) (int, error) {
				time.Sleep(10 * time.Millisecond)
				if at := time.Since(down); at >= 0 && at < outage {
					return 0, errDown
				}
				return 0, nil
			})
			return err
		})
		assert.Zero(t, failed)
	})
}

func TestScatteredBadItemsDoNotStallTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const items = 5000
		bad := func(item int) bool { return item < items-100 && item*item*7919%1009 < 50 }
		began := time.Now()
		failed := work(t.Context(), build(t, standard.WorkerDefaults[int]()), 8, items, func(_ context.Context, item int) error {
			time.Sleep(time.Millisecond)
			if bad(item) {
				return errDown
			}
			return nil
		})
		assert.InDelta(t, items/20, failed, 100)
		assert.Less(t, time.Since(began), time.Minute)
	})
}
