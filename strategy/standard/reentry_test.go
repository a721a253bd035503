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

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/standard"
)

func TestAStackRecoversThoughItsOperationsCallItAgain(t *testing.T) {
	for _, adaptive := range []bool{true, false} {
		for _, children := range []int{1, 3} {
			t.Run(fmt.Sprint(adaptive, children), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					opts := standard.Defaults[int]()
					if !adaptive {
						opts.Adaptive = nil
					}
					assert.Zero(t, lateFailuresAfterASlowdown(t.Context(), build(t, opts), children))
				})
			})
		}
	}
}

// lateFailuresAfterASlowdown slows the dependency from 10 to 15 seconds, and counts the requests that fail from 25 seconds on.
func lateFailuresAfterASlowdown(ctx context.Context, p *pipeline.Pipeline[int], children int) int64 {
	var busy, late atomic.Int64
	began := time.Now()
	leaf := func(ctx context.Context) (int, error) {
		d := 20 * time.Millisecond
		if at := time.Since(began); at > 10*time.Second && at < 15*time.Second {
			d = time.Duration(busy.Add(1)) * 100 * time.Millisecond
			defer busy.Add(-1)
		}
		return 0, pipeline.From(ctx).Sleep(d)
	}
	parent := func(ctx context.Context) (_ int, err error) {
		errs := make(chan error)
		for range children {
			go func() { _, err := p.Execute(ctx, leaf); errs <- err }()
		}
		for range children {
			if failure := <-errs; failure != nil {
				err = failure
			}
		}
		return 0, err
	}
	var requests sync.WaitGroup
	for ; time.Since(began) < 35*time.Second; time.Sleep(20 * time.Millisecond) {
		requests.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			isLate := time.Since(began) > 25*time.Second
			if _, err := p.Execute(ctx, parent); err != nil && isLate {
				late.Add(1)
			}
		})
	}
	requests.Wait()
	return late.Load()
}
