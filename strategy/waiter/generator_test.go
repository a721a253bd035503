package waiter_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
)

func TestGeneratedDelaysAreNeitherCappedNorShortened(t *testing.T) {
	for name, c := range map[string]struct {
		maxWait time.Duration
		asks    []time.Duration // after each poll; then it declines
		polls   []time.Duration
	}{
		"above MaxDelay, then a last poll":   {60 * sec, seconds(20, 20), seconds(0, 20, 40, 55, 59)},
		"past MaxWait":                       {50 * sec, seconds(20, 20, 20), seconds(0, 20, 40)},
		"past the time of the last poll":     {60*sec + sec/2, seconds(60), seconds(0, 60)},
		"zero would poll without a pause":    {40 * sec, seconds(0, -1), seconds(0, 15, 30, 39)},
		"below MinDelay, as the server asks": {20 * sec, seconds(1), seconds(0, 1, 16, 19)},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, w *world) {
				o := timed(15*sec, c.maxWait)
				o.DelayGenerator = func(a predicate.Arguments[string]) (time.Duration, bool) {
					assert.Equal(t, 15*sec, a.Delay)
					assert.Equal(t, "pending", a.Outcome.Value)
					if a.Attempt < len(c.asks) {
						return c.asks[a.Attempt], true
					}
					return 0, false
				}
				_, err := w.wait(o, says("pending"))
				require.ErrorAs(t, err, new(*waiter.MaxWaitExceededError))
				assert.Equal(t, c.polls, w.calls)
			})
		})
	}
}

func TestAbsurdHintDoesNotMakeAWaitEndless(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		o := options()
		o.DelayGenerator = func(predicate.Arguments[string]) (time.Duration, bool) { return 1000 * time.Hour, true }
		_, err := w.wait(o, says("pending"), says("ready"))
		require.NoError(t, err)
		assert.Equal(t, seconds(0, 2), w.calls)
	})
}

func TestUnrepeatableOperationIsPolledOnce(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		got, err := w.wait(options(), func(ctx context.Context) (string, error) {
			pipeline.SetRepeatable(ctx, false)
			return "pending", nil
		})
		assert.Equal(t, "pending", got)
		assert.Equal(t, "attempts 1", ending(err))
		require.ErrorIs(t, err, pipeline.ErrNotRepeatable)
	})
}

func TestStoppedRetriesResumeWithTheNextPoll(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		hopeless := func(ctx context.Context) (string, error) { pipeline.StopRetries(ctx); return "", errFlaky }
		p := w.build(waiter.New(timed(10*sec, time.Minute)), retry.New(retry.Options[string]{MaxRetryAttempts: 1, Delay: sec}))
		_, err := w.execute(p, hopeless, fails(errFlaky), says("ready"))
		require.NoError(t, err)
		assert.Equal(t, seconds(0, 10, 11), w.calls)
	})
}

func TestWaitPollsInsideAnUnrepeatableOperation(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		_, err := w.execute(w.build(), func(ctx context.Context) (string, error) {
			pipeline.SetRepeatable(ctx, false)
			return "", waiter.Wait(ctx, func(context.Context, int) waiter.Step { return waiter.Continue() }, 3, sec, sec)
		})
		assert.Equal(t, "attempts 3", ending(err))
	})
}
