package limiter_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

func queuedTenASecond() *pipeline.Pipeline[int] {
	return limitedBy(limiter.NewRate(limiter.RateOptions{Limit: 10, Period: time.Second, Burst: 1, MaxQueue: 1000}))
}

// callAndLeave makes a call that lasts so long, and cancels it after patience, with no deadline.
func callAndLeave(ctx context.Context, p *pipeline.Pipeline[int], lasts, patience time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(patience, cancel).Stop()
	_, err := p.Execute(ctx, func(ctx context.Context) (int, error) { return 1, pipeline.From(ctx).Sleep(lasts) })
	return err
}

func TestRateIsNotSpentOnCallersWhoAreAboutToCancel(t *testing.T) {
	for _, lasts := range []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 1200 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			const seconds = 120
			var (
				p        = queuedTenASecond()
				answered atomic.Int64
				callers  sync.WaitGroup
			)
			for range 20 * seconds {
				callers.Go(func() {
					if callAndLeave(t.Context(), p, lasts, 2*time.Second) == nil {
						answered.Add(1)
					}
				})
				time.Sleep(50 * time.Millisecond)
			}
			callers.Wait()
			t.Log(lasts, answered.Load())
			assert.Greater(t, answered.Load(), int64(8*seconds), "calls of %v", lasts)
		})
	}
}

func TestRateRefusesNoPatientCallerBecauseOthersCancel(t *testing.T) {
	for name, leaves := range map[string]func(i int) time.Duration{
		"one in three": func(i int) time.Duration {
			return time.Duration(i)*100*time.Millisecond + time.Duration(i%3)*time.Hour + 50*time.Millisecond
		},
		"many at once": func(i int) time.Duration { return 2*time.Second + time.Duration(i/20)*time.Hour },
	} {
		synctest.Test(t, func(t *testing.T) {
			var callers sync.WaitGroup
			p := queuedTenASecond()
			for i := range 100 {
				callers.Go(func() {
					assert.NotErrorIs(t, callAndLeave(t.Context(), p, time.Second, leaves(i)), limiter.ErrRateLimited, name)
				})
				synctest.Wait()
			}
			callers.Wait()
		})
	}
}
