package resilientgrpc_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
)

const ms = time.Millisecond

// timed serves calls with f, and tells the milliseconds at which they arrived.
func timed(f func(ctx context.Context, n int32) error) (*service, func() []int64) {
	var mu sync.Mutex
	var arrivals []int64
	start := time.Now()
	return handling(func(ctx context.Context, n int32) error {
			mu.Lock()
			arrivals = append(arrivals, time.Since(start).Milliseconds())
			mu.Unlock()
			return f(ctx, n)
		}), func() []int64 {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(arrivals)
		}
}

func hedgeEvery200ms(n int) pipeline.Strategy[any] {
	return hedge.New(hedge.Options[any]{MaxHedgedAttempts: n, Delay: 200 * ms, Unbudgeted: true, ShouldHandle: resilientgrpc.Transient})
}

func TestPushbackPacesHedges(t *testing.T) {
	type reply struct {
		after    time.Duration
		pushback string // empty for a success
	}
	for name, tc := range map[string]struct {
		replies  []reply // the last is repeated
		arrivals []int64
	}{
		"one call at its end":        {[]reply{{50 * ms, "1000"}, {50 * ms, ""}}, []int64{0, 1050}},
		"the rest a delay apart":     {[]reply{{50 * ms, "1000"}, {time.Second, ""}}, []int64{0, 1050, 1250, 1450, 1650}},
		"a longer one comes later":   {[]reply{{300 * ms, "2000"}, {50 * ms, "1000"}, {50 * ms, ""}}, []int64{0, 200, 2300}},
		"a shorter one comes later":  {[]reply{{300 * ms, "100"}, {50 * ms, "1000"}, {50 * ms, ""}}, []int64{0, 200, 1250}},
		"a later one forbids hedges": {[]reply{{300 * ms, "-1"}, {50 * ms, "1000"}}, []int64{0, 200}},
	} {
		for shape, call := range shapes {
			bubble(t, shape+" "+name, func(t *testing.T) {
				s, arrivals := timed(func(ctx context.Context, n int32) error {
					r := tc.replies[min(int(n), len(tc.replies))-1]
					if time.Sleep(r.after); r.pushback == "" {
						return nil
					}
					return pushBack(ctx, r.pushback, errDown)
				})
				err := call(t.Context(), connect(t, s, own(always, hedgeEvery200ms(4))))
				assert.Equal(t, tc.replies[len(tc.replies)-1].pushback == "", err == nil, err)
				assert.Equal(t, tc.arrivals, arrivals())
			})
		}
	}
}

func TestPushbackPacesTheHedgesOfTheNextRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, arrivals := timed(func(ctx context.Context, n int32) error {
			if n <= 2 {
				return pushBack(ctx, "1000", errDown)
			}
			time.Sleep(time.Second)
			return nil
		})
		c := connect(t, s, own(always, retry.New(retry.Options[any]{MaxRetryAttempts: 1}), hedgeEvery200ms(1)))
		_, err := c.UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		assert.Equal(t, []int64{0, 1000, 2000, 2200}, arrivals())
	})
}

func TestWaitingAttemptHeedsALongerPushback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, arrivals := timed(func(ctx context.Context, n int32) error {
			switch n {
			case 1:
				time.Sleep(300 * ms)
				return pushBack(ctx, "2000", errDown)
			case 2:
				return pushBack(ctx, "1000", errDown)
			}
			return nil
		})
		c := connect(t, s, own(always, hedgeEvery200ms(1), retry.New(retry.Options[any]{MaxRetryAttempts: 1})))
		_, err := c.UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		assert.Equal(t, []int64{0, 200, 2300}, arrivals()[:3])
	})
}

func TestBackoffStartsAfreshAfterPushback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, arrivals := timed(func(ctx context.Context, n int32) error {
			if n == 3 {
				return pushBack(ctx, "1000", errDown)
			}
			return errDown
		})
		stack := resilientgrpc.StandardDefaults()
		stack.Retry.MaxRetryAttempts, stack.Retry.UseJitter = 5, false
		_, err := connect(t, s, resilientgrpc.Options{Standard: &stack, Idempotent: always}).UnaryCall(t.Context(), &request{})
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, []int64{0, 100, 300, 1300, 1400, 1600}, arrivals())
	})
}

func TestRetryInfoIsPushback(t *testing.T) {
	for name, tc := range map[string]struct {
		code     codes.Code
		delay    *durationpb.Duration
		pushback string
		arrivals []int64
	}{
		"unavailable":            {codes.Unavailable, durationpb.New(3 * time.Second), "", []int64{0, 3000}},
		"resource exhausted":     {codes.ResourceExhausted, durationpb.New(3 * time.Second), "", []int64{0, 3000}},
		"no delay":               {codes.ResourceExhausted, nil, "", []int64{0}},
		"negative":               {codes.Unavailable, durationpb.New(-time.Second), "", []int64{0}},
		"over the limit":         {codes.Unavailable, &durationpb.Duration{Seconds: 1 << 62}, "", []int64{0}},
		"another code":           {codes.NotFound, durationpb.New(3 * time.Second), "", []int64{0}},
		"a shorter trailer":      {codes.Unavailable, durationpb.New(3 * time.Second), "1000", []int64{0, 3000}},
		"a longer trailer":       {codes.Unavailable, durationpb.New(3 * time.Second), "5000", []int64{0, 5000}},
		"a trailer that forbids": {codes.Unavailable, durationpb.New(3 * time.Second), "-1", []int64{0}},
	} {
		stack := resilientgrpc.StandardDefaults()
		stack.Retry.UseJitter = false
		for kind, opts := range map[string]resilientgrpc.Options{"retry": {Standard: &stack}, "hedge": own(always, hedgeEvery200ms(2))} {
			for shape, call := range shapes {
				bubble(t, shape+" "+kind+" "+name, func(t *testing.T) {
					st, err := status.New(tc.code, "later").WithDetails(&errdetails.RetryInfo{RetryDelay: tc.delay})
					require.NoError(t, err)
					s, arrivals := timed(func(ctx context.Context, n int32) error {
						switch {
						case n > 1:
							return nil
						case tc.pushback != "":
							return pushBack(ctx, tc.pushback, st.Err())
						}
						return st.Err()
					})
					err = call(t.Context(), connect(t, s, opts))
					assert.Equal(t, len(tc.arrivals) > 1, err == nil, err)
					assert.Equal(t, tc.arrivals, arrivals())
				})
			}
		}
	}
}
