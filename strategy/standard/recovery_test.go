package standard_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/standard"
)

// afterOutage makes ten calls a second, of which those in the first 20 s get the outage. It counts the
// calls of the 20 s that follow the longest break, and how many of them reached the dependency.
func afterOutage(t *testing.T, attemptTimeout time.Duration, outage, afterwards func(context.Context) error) (calls, reached int32) {
	const lasts = 20 * time.Second
	var got atomic.Int32
	synctest.Test(t, func(t *testing.T) {
		opts := standard.Defaults[any]()
		opts.Retry, opts.Budget, opts.Adaptive, opts.TotalTimeout, opts.AttemptTimeout = nil, nil, nil, 0, attemptTimeout
		p := pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(opts)))
		var wg sync.WaitGroup
		for start := time.Now(); time.Since(start) < 2*lasts; time.Sleep(100 * time.Millisecond) {
			counted := time.Since(start) > lasts+time.Second
			if counted {
				calls++
			}
			wg.Go(func() {
				_ = pipeline.Run(t.Context(), p, func(ctx context.Context) error {
					if time.Since(start) < lasts {
						return outage(ctx)
					}
					if counted {
						got.Add(1)
					}
					return afterwards(ctx)
				})
			})
		}
		wg.Wait()
	})
	return calls, got.Load()
}

func TestSlowAnswersAfterQuickFailuresKeepNobodyOut(t *testing.T) {
	calls, reached := afterOutage(t, 10*time.Minute,
		func(context.Context) error { return errors.New("unavailable") },
		func(ctx context.Context) error { return pipeline.From(ctx).Sleep(40 * time.Second) })
	assert.Equal(t, calls, reached)
}

func TestProbesThatHangLikeTheFailuresKeepTheCircuitOpen(t *testing.T) {
	hang := func(ctx context.Context) error { return pipeline.From(ctx).Sleep(time.Hour) }
	calls, reached := afterOutage(t, 5*time.Second, hang, hang)
	assert.Less(t, reached, calls/4)
}
