package waiter_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
)

func timeout(d time.Duration) pipeline.Strategy[string] {
	return pipeline.StrategyFunc[string](func(ctx pipeline.Context, next pipeline.Next[string]) outcome.Outcome[string] {
		ctx, cancel := ctx.WithTimeout(d, &outcome.TimeoutError{Limit: d})
		defer cancel()
		return next.Call(ctx)
	})
}

func retries(n int, delay time.Duration) pipeline.Strategy[string] {
	return retry.New(retry.Options[string]{MaxRetryAttempts: n, Delay: delay})
}

func TestEachPollGetsAllItsRetries(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		o, flaky := accepting(options(), waiter.Failure, predicate.Failures[string]()), fails(errFlaky)
		got, err := w.execute(w.build(waiter.New(o), retries(2, sec)),
			flaky, flaky, says("pending"), flaky, flaky, says("pending"), flaky, flaky, says("ready"))
		require.NoError(t, err)
		assert.Equal(t, "ready", got)
		assert.Equal(t, seconds(0, 1, 2, 4, 5, 6, 10, 11, 12), w.calls)
	})
}

func TestPollingGoesOnAfterAnInnerTimeout(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		_, err := w.execute(w.build(waiter.New(timed(5*sec, 5*time.Minute)), timeout(30*sec)),
			says("pending"), says("pending"), hangs, says("ready"))
		require.NoError(t, err)
		assert.Equal(t, seconds(0, 5, 10, 45), w.calls)
	})
}

func TestOuterDeadlineIsNotMaxWait(t *testing.T) {
	for name, last := range map[string]reply{"in a sleep": says("pending"), "in a poll": hangs} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, w *world) {
				_, err := w.execute(w.build(timeout(20*sec), waiter.New(timed(15*sec, time.Minute))), fails(errFlaky), last)
				assert.Equal(t, "canceled", ending(err))
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.ErrorIs(t, err, errFlaky)
				assert.Equal(t, 20*sec, w.watch.Elapsed())
			})
		})
	}
}

func TestMaxWaitInAnInnerRetryIsNoCancellation(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		failure := &strconv.NumError{Err: errFlaky}
		_, err := w.execute(w.build(waiter.New(timed(sec, time.Minute)), retries(2, 45*sec)), fails(failure))
		assert.Equal(t, "time 1", ending(err))
		require.ErrorIs(t, err, errFlaky)
		assert.ErrorAs(t, err, new(*strconv.NumError))
	})
}

func TestOuterRetryRepeatsAWaitThatRanOut(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		_, err := w.execute(w.build(retries(1, sec), waiter.New(timed(sec, time.Minute))), tooLate(fails(context.Canceled)), says("ready"))
		require.NoError(t, err)
		assert.Equal(t, seconds(0, 61), w.calls)
	})
}

func TestOuterDeadlineNamesTheLatestFailure(t *testing.T) {
	slow := &outcome.TimeoutError{Limit: sec}
	for name, c := range map[string]struct {
		inner []pipeline.Strategy[string]
		last  error
	}{
		"of an inner retry":     {[]pipeline.Strategy[string]{retries(1, 6*sec)}, errDenied},
		"also an inner timeout": {nil, slow},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, w *world) {
				p := w.build(timeout(15*sec), waiter.New(timed(6*sec, time.Minute)), w.build(c.inner...).AsStrategy())
				_, err := w.execute(p, fails(errFlaky), fails(errFlaky), fails(c.last))
				var canceled *outcome.CanceledError
				require.ErrorAs(t, err, &canceled)
				assert.Same(t, c.last, canceled.Last)
				assert.NotErrorIs(t, err, errFlaky)
			})
		})
	}
}

func TestRetryThatGivesUpEarlyRunsOutOnlyAtMaxWait(t *testing.T) {
	for name, c := range map[string]struct {
		outer, inner time.Duration
		ending       string
	}{
		"MaxWait":          {time.Hour, time.Hour, "time 2"},
		"an inner timeout": {time.Hour, sec, "failed 2"},
		"an outer timeout": {58 * sec, time.Hour, "failed 2"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, w *world) {
				o := accepting(timed(55*sec, time.Minute), waiter.Failure, predicate.Failures[string]())
				r := retry.New(retry.Options[string]{MaxRetryAttempts: 3, Delay: 10 * sec, GiveUpEarly: true})
				_, err := w.execute(w.build(timeout(c.outer), waiter.New(o), timeout(c.inner), r), says("pending"), fails(errFlaky))
				assert.Equal(t, c.ending, ending(err))
				require.ErrorIs(t, err, errFlaky)
				assert.Equal(t, 55*sec, w.watch.Elapsed())
			})
		})
	}
}

func TestRetryThatGivesUpEarlyEndsTheWaitOnlyIfThatIsAFailure(t *testing.T) {
	for state, want := range map[waiter.State]string{waiter.Failure: "wait ran out of its 1m0s after 1 poll", waiter.Retry: "<nil>"} {
		onBothClocks(t, func(t *testing.T, w *world) {
			o := accepting(timed(sec, time.Minute), state, predicate.Failures[string]())
			r := retry.New(retry.Options[string]{MaxRetryAttempts: 1, Delay: time.Hour, GiveUpEarly: true})
			_, err := w.execute(w.build(waiter.New(o), r), fails(errFlaky), says("ready"))
			assert.Contains(t, fmt.Sprint(err), want)
		})
	}
}

func TestEveryEndingOnARejectionShowsThatAnEarlierPollFailed(t *testing.T) {
	rejected := fails(outcome.ErrRejected)
	fatal := accepting(timed(sec, time.Minute), waiter.Failure, predicate.Is[string](outcome.ErrRejected))
	stuck := timed(sec, time.Minute)
	stuck.OnProgress = func(p waiter.Progress[string]) {
		if p.Attempt == 1 {
			<-p.Context.Done()
		}
	}
	for name, c := range map[string]struct {
		opts   waiter.Options[string]
		outer  time.Duration
		last   reply
		ending string
	}{
		"a failure acceptor":    {fatal, time.Hour, rejected, "failed 2"},
		"no room for a poll":    {timed(time.Hour, time.Minute), time.Hour, rejected, "time 2"},
		"no time to retry":      {fatal, time.Hour, givesUp(rejected), "time 2"},
		"MaxWait in a poll":     {timed(sec, time.Minute), time.Hour, tooLate(rejected), "time 2"},
		"MaxWait in a hook":     {stuck, time.Hour, rejected, "time 2"},
		"a deadline in a poll":  {options(), 3 * sec, tooLate(rejected), "canceled"},
		"a deadline in a sleep": {options(), 3 * sec, rejected, "canceled"},
		"an inner cancellation": {options(), time.Hour, fails(errors.Join(outcome.ErrRejected, context.Canceled)), "other"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, w *world) {
				_, err := w.execute(w.build(timeout(c.outer), waiter.New(c.opts)), fails(errFlaky), c.last)
				assert.Equal(t, c.ending, ending(err))
				require.ErrorIs(t, err, outcome.ErrRejected)
				require.ErrorIs(t, err, errFlaky)
				assert.NotEqual(t, outcome.KindRejected, outcome.KindOf(err), "an outer retry would get its token back")
			})
		})
	}
}

// givesUp answers through a retry that has no time for its delay.
func givesUp(r reply) reply {
	early := retry.New(retry.Options[string]{MaxRetryAttempts: 1, Delay: time.Hour, GiveUpEarly: true})
	return func(ctx context.Context) (string, error) {
		return pipeline.Must(pipeline.New(pipeline.Options{Clock: pipeline.From(ctx).Clock()}, early)).Execute(ctx, r)
	}
}
