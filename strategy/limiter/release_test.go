package limiter_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

type panicsOnRelease struct{}

func (panicsOnRelease) Acquire(pipeline.Context) (limiter.Permit, error) {
	return limiter.NewPermit(func(limiter.Result) { panic("release") }), nil
}

func TestResultIsDiscardedWhenReleasePanics(t *testing.T) {
	var discarded []int
	p := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[int]{Limiter: panicsOnRelease{}}))).
		WithDiscard(func(v int) { discarded = append(discarded, v) })

	assert.PanicsWithValue(t, "release", func() {
		_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { return 7, nil })
	})
	assert.Equal(t, []int{7}, discarded)
}

func permitOf(t *testing.T, l limiter.Limiter) limiter.Permit {
	t.Helper()
	permit, err := l.Acquire(pipeline.From(t.Context()))
	require.NoError(t, err)
	return permit
}

// returnOften releases and refunds copies of p from several goroutines.
func returnOften(p limiter.Permit) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(p.Refund)
		wg.Go(func() { p.Release(outcome.KindAnswered) })
	}
	wg.Wait()
}

func TestAPermitThatIsReturnedAgainMakesNoRoom(t *testing.T) {
	hourly := limiter.RateOptions{Limit: 1, Period: time.Hour}
	for name, l := range map[string]limiter.Limiter{
		"concurrency": concurrencyOf(1, 0),
		"adaptive":    limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 1}),
		"rate":        limiter.NewRate(hourly),
		"all":         limiter.All(concurrencyOf(1, 0), limiter.NewRate(hourly)),
	} {
		first := permitOf(t, l)
		first.Refund()
		permitOf(t, l)
		returnOften(first)
		returnOften(first.WithRefund(func() { t.Error("a permit that was back was refunded") }))
		require.ErrorIs(t, tryCall(t.Context(), limitedBy(l)), outcome.ErrRejected, name)
	}
}

func TestARefundAfterAReleaseGivesNoTokensBack(t *testing.T) {
	rate := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Hour})
	permit := permitOf(t, rate)
	permit.Release(outcome.KindAnswered)
	permit.Refund()
	require.ErrorIs(t, tryCall(t.Context(), limitedBy(rate)), limiter.ErrRateLimited)
}

func TestTheFunctionsOfAPermitRunOnce(t *testing.T) {
	var releases, refunds atomic.Int64
	returnOften(limiter.NewPermit(func(limiter.Result) { releases.Add(1) }))
	assert.EqualValues(t, 1, releases.Load())

	permit := limiter.Permit{}.WithRefund(func() { refunds.Add(1) })
	permit.Refund()
	returnOften(permit)
	assert.EqualValues(t, 1, refunds.Load())
}

type closedDoor struct{ *limiter.Concurrency }

func (closedDoor) Acquire(pipeline.Context) (limiter.Permit, error) {
	return limiter.Permit{}, limiter.ErrRateLimited
}

func TestATypeThatEmbedsALimiterHasItsOwnAcquireCalled(t *testing.T) {
	door := closedDoor{concurrencyOf(1, 0)}
	for _, l := range []limiter.Limiter{door, &door, limiter.All(door)} {
		require.ErrorIs(t, tryCall(t.Context(), limitedBy(l)), limiter.ErrRateLimited)
	}
}
