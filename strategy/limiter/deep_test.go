package limiter_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
)

func TestDeepOverloadRefusesMostCallsBeforeAnyWait(t *testing.T) {
	const work, patience, warm, settled, end = 2 * time.Millisecond, time.Second, time.Second, 4 * time.Second, 5 * time.Second
	synctest.Test(t, func(t *testing.T) {
		p := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[any]{Limiter: limiter.NewAdaptive(limiter.AdaptiveDefaults())})))
		worker := make(chan struct{}, 1)
		serve := func(context.Context) error {
			worker <- struct{}{}
			time.Sleep(work)
			<-worker
			return nil
		}
		var (
			mu                                     sync.Mutex
			wg                                     sync.WaitGroup
			served, atOnce, afterAWait, criticalNo int
			slowest                                time.Duration
		)
		call := func(level priority.Level, measured bool) {
			ctx, cancel := context.WithTimeout(priority.With(t.Context(), level), patience)
			defer cancel()
			start := time.Now()
			err := pipeline.Run(ctx, p, serve)
			mu.Lock()
			defer mu.Unlock()
			switch took := time.Since(start); {
			case !measured:
			case err == nil:
				served, slowest = served+1, max(slowest, took)
			case level == priority.Critical:
				criticalNo++
			case errors.Is(err, limiter.ErrAtCapacity) && took == 0:
				atOnce++
			default:
				afterAWait++
			}
		}
		for n, start := 0, time.Now(); time.Since(start) < end; n++ {
			level, at := priority.Normal, time.Since(start)
			if n%50 == 0 {
				level = priority.Critical
			}
			wg.Go(func() { call(level, at >= settled) })
			if at < warm {
				time.Sleep(2 * work)
			} else {
				time.Sleep(work / 5)
			}
		}
		wg.Wait()
		assert.Greater(t, served, int(0.9*float64((end-settled)/work)))
		assert.Less(t, slowest, patience/5)
		assert.Greater(t, atOnce, 4*afterAWait)
		assert.Zero(t, criticalNo, "a fresh call of a lower priority still makes room")
	})
}
