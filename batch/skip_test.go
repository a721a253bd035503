package batch_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
)

func TestSkippedItemsDoNotHideAnOutage(t *testing.T) {
	for _, skippedOf100 := range []int{10, 50, 90, 99} {
		for _, begins := range []time.Duration{0, 50 * ms} {
			bubble(t, fmt.Sprint(skippedOf100, "% after ", begins), func(t *testing.T) {
				const items = 5000
				var done atomic.Int64
				began := time.Now()
				failures, err := batch.Run(t.Context(), count(items), func(_ context.Context, i int) error {
					if i*37%100 >= skippedOf100 {
						time.Sleep(20 * ms)
						if since := time.Since(began); since >= begins && since < time.Minute {
							return errDown
						}
					}
					done.Add(1)
					return nil
				}, batch.Options{})
				require.NoError(t, err)
				assert.Zero(t, len(failures)) //nolint:testifylint // Empty would print thousands.
				assert.EqualValues(t, items, done.Load())
				assert.Less(t, time.Since(began), 80*time.Second)
			})
		}
	}
}

func TestBadItemsAreGivenUpAmongSkippedOnes(t *testing.T) {
	for name, latency := range map[string]time.Duration{"remote": 20 * ms, "in memory": 0} {
		bubble(t, name, func(t *testing.T) {
			began := time.Now()
			failures, err := batch.Run(t.Context(), count(2000), func(_ context.Context, i int) error {
				if i%3 == 0 {
					return nil
				}
				time.Sleep(latency)
				if i%30 == 1 {
					return errBad
				}
				return nil
			}, batch.Options{})
			require.NoError(t, err)
			assert.Len(t, failures, 67)
			assert.Less(t, time.Since(began), 30*time.Second)
		})
	}
}
