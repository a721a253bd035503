package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// kinds notes the kind of each call that it passes on.
func kinds[T any](list *[]outcome.Kind) pipeline.Strategy[T] {
	return pipeline.StrategyFunc[T](func(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
		out := next.Call(ctx)
		*list = append(*list, pipeline.KindOf(ctx, out))
		return out
	})
}

func busyIf503(o outcome.Outcome[int]) (outcome.Kind, bool) {
	return outcome.KindOverloaded, o.Value == 503
}

func TestClassifierServesEveryLayer(t *testing.T) {
	var seen []outcome.Kind
	listening := build(t, quiet(), kinds[int](&seen))
	p := plain(t, kinds[int](&seen), plain(t, kinds[int](&seen)).AsStrategy(), listening.AsStrategy(), pipeline.Adapt[int](kinds[any](&seen))).
		WithClassifier(busyIf503).
		WithClassifier(func(o outcome.Outcome[int]) (outcome.Kind, bool) { return outcome.KindFailed, o.Value >= 500 }).
		WithDiscard(func(int) {})

	for status, want := range map[int]outcome.Kind{200: outcome.KindAnswered, 500: outcome.KindFailed, 503: outcome.KindOverloaded} {
		seen = nil
		succeed(t, p, func(context.Context) (int, error) { return status, nil })
		assert.Equal(t, slices.Repeat([]outcome.Kind{want}, 4), seen, status)
	}
}

func TestDoneContextOutranksAllButARejection(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, stop := context.WithDeadline(t.Context(), time.Time{})
	defer stop()
	for err, want := range map[error][2]outcome.Kind{
		nil:                 {outcome.KindCanceled, outcome.KindAnswered},
		io.EOF:              {outcome.KindCanceled, outcome.KindTimedOut},
		outcome.ErrRejected: {outcome.KindRejected, outcome.KindRejected},
	} {
		got := [2]outcome.Kind{pipeline.KindOf(pipeline.From(canceled), outcome.Of(0, err)), pipeline.KindOf(pipeline.From(expired), outcome.Of(0, err))}
		assert.Equal(t, want, got, err)
	}
}

// refuseAfter makes a call, drops its outcome and returns a bare rejection.
func refuseAfter(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
	next.Discard(next.Call(ctx))
	return outcome.Outcome[int]{Err: outcome.ErrRejected}
}

func TestRejectionAfterARealCallHasThatCallsKind(t *testing.T) {
	s := pipeline.StrategyFunc[int](refuseAfter)
	for want, out := range map[outcome.Kind]outcome.Outcome[int]{
		outcome.KindFailed:     {Err: io.EOF},
		outcome.KindTimedOut:   {Err: os.ErrDeadlineExceeded},
		outcome.KindOverloaded: {Value: 503},
		outcome.KindAnswered:   {Value: 200},
		outcome.KindRejected:   {Err: outcome.ErrRejected},
	} {
		_, err := plain[int](t, s).WithClassifier(busyIf503).Execute(t.Context(), func(context.Context) (int, error) { return out.Value, out.Err })
		require.ErrorIs(t, err, outcome.ErrRejected)
		assert.Equal(t, want, outcome.KindOf(err))
	}
}

func TestRejectionIsNotTakenForTheCallBesideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var errs [2]error
		both := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
			var wg sync.WaitGroup
			for n := range errs {
				wg.Go(func() { errs[n] = next.Call(ctx.WithAttempt(n)).Err })
			}
			wg.Wait()
			return outcome.Outcome[int]{}
		})
		// Attempt 0 fails and is refused later. Attempt 1 is refused in between, with no call.
		slowly := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
			if time.Sleep(time.Second); ctx.Attempt() == 0 {
				next.Call(ctx)
				time.Sleep(time.Second)
			}
			time.Sleep(time.Second)
			return outcome.Outcome[int]{Err: outcome.ErrRejected}
		})
		succeed(t, plain[int](t, both, slowly), func(context.Context) (int, error) { return 0, io.EOF })
		assert.Equal(t, outcome.KindFailed, outcome.KindOf(errs[0]))
		assert.Equal(t, outcome.KindRejected, outcome.KindOf(errs[1]))
	})
}

func ExamplePipeline_WithClassifier() {
	report := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		out := next.Call(ctx)
		fmt.Println(pipeline.KindOf(ctx, out))
		return out
	})
	p := pipeline.Must(pipeline.New[int](pipeline.Options{}, report))
	p = p.WithClassifier(func(o outcome.Outcome[int]) (outcome.Kind, bool) {
		return outcome.KindOverloaded, o.Value == 503
	})
	_, _ = p.Execute(context.Background(), func(context.Context) (int, error) { return 503, nil })
	// Output: overloaded
}
