package scenarios

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/simulate"
)

// These tests hold the peers to what docs/scenarios.md says of them.

// hang sends one request whose calls never answer. It returns when each call began, and
// when the request ended.
func hang(t *testing.T, c simulate.Client, limit time.Duration) (calls []time.Duration, ended time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		execute, err := c(simulate.Setup{AttemptTimeout: limit})
		require.NoError(t, err)
		began := time.Now()
		require.Error(t, execute(t.Context(), func(ctx context.Context) error {
			calls = append(calls, time.Since(began))
			<-ctx.Done()
			return ctx.Err()
		}))
		ended = time.Since(began)
	})
	return calls, ended
}

func TestPeersTimeOutEachAttemptAndBackOffAlike(t *testing.T) {
	const limit = 500 * ms
	calls, ended := hang(t, simulate.Bare, limit)
	assert.Len(t, calls, 1)
	assert.Equal(t, limit, ended)

	for _, c := range []simulate.Client{plainRetry, failsafeRatioBreaker, failsafeBudgetBreaker, failsafeAdaptive, failsafeAll} {
		calls, _ := hang(t, c, limit)
		require.Len(t, calls, 4)
		for i, delay := range []time.Duration{100 * ms, 200 * ms, 400 * ms} {
			assert.InEpsilon(t, delay, calls[i+1]-calls[i]-limit, 0.2501)
		}
	}
}

func TestPeersBreakersRejectAtOnceAndCloseAfterTheirBreak(t *testing.T) {
	for length, c := range map[time.Duration]simulate.Client{5 * second: failsafeRatioBreaker, second: failsafeBudgetBreaker} {
		var whileOpen []time.Duration
		timed := func(s simulate.Setup) (simulate.ExecuteFunc, error) {
			execute, err := c(s)
			start := time.Now()
			return func(ctx context.Context, op func(context.Context) error) error {
				if began := time.Now(); began.Sub(start) == 750*ms {
					defer func() { whileOpen = append(whileOpen, time.Since(began)) }()
				}
				return execute(ctx, op)
			}, err
		}
		w := healthy(200, length+second, simulate.Latency{Mean: ms})
		w.Faults = []simulate.Fault{{Kind: simulate.Fail, For: 500 * ms}}
		r := measure(t, timed, w)

		assert.Equal(t, []time.Duration{0}, whileOpen)
		assert.Zero(t, r.Select(simulate.Filter{To: length}).Goodput)
		assert.InDelta(t, 200, r.Select(simulate.Filter{From: length + 500*ms}).Goodput, 2)
	}
}

func TestPeersLimiterAndBudgetHoldBackABurst(t *testing.T) {
	burst := healthy(100, second, simulate.Latency{Mean: 400 * ms}, bursts(100))

	assert.Equal(t, 20, measure(t, failsafeAdaptive, burst).Select(simulate.Filter{To: 1}).Calls, "the default initial limit")
	assert.Equal(t, 300, measure(t, failsafeHedge, burst).Calls)
	assert.InDelta(t, 125, measure(t, failsafeBudgetHedge, burst).Calls, 10)
}

func TestPeersFullStackNeitherRetriesNorCountsItsLimitersRejections(t *testing.T) {
	r := measure(t, failsafeAll, healthy(300, second, simulate.Latency{Mean: 10 * ms}, bursts(150)))
	assert.InDelta(t, 200, r.Calls, 5, "each of two bursts fills a limit that starts at 100")
}
