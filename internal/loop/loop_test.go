package loop_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	errorOf "github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

func TestInterruptedTellsTheCancellationFromTheLastFailure(t *testing.T) {
	cause, before, failure := errors.New("cause"), errors.New("before"), errors.New("failure")
	cut, cutByCause := fmt.Errorf("dial: %w", context.Canceled), fmt.Errorf("dial: %w", cause)
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	wrappedSleep := fmt.Errorf("poll: %w", outcome.Canceled(ctx, nil))
	other := &outcome.CanceledError{Err: context.Canceled, Cause: errors.New("other"), Last: failure}
	for name, c := range map[string]struct{ latest, err, last error }{
		"result":        {nil, context.Canceled, before},
		"failure":       {failure, context.Canceled, errorOf.Pair("%v; before that: %v", failure, before)},
		"cut short":     {cut, cut, before},
		"cause":         {cause, context.Canceled, before},
		"wrapped cause": {cutByCause, context.Canceled, errorOf.Pair("%v; before that: %v", cutByCause, before)},
		"inner loop":    {outcome.Canceled(ctx, failure), context.Canceled, failure},
		"inner sleep":   {outcome.Canceled(ctx, nil), context.Canceled, before},
		"wrapped sleep": {wrappedSleep, wrappedSleep, before},
		"other cause":   {other, other, failure},
	} {
		want := &outcome.CanceledError{Err: c.err, Cause: cause, Last: c.last}
		assert.Equal(t, want, loop.Interrupted(pipeline.From(ctx), c.latest, before), name)
	}
}

func TestInterruptedPassesOnAWrappedInnerLoop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	inner := fmt.Errorf("fetch: %w", outcome.Canceled(ctx, errors.New("latest")))
	assert.Same(t, inner, loop.Interrupted(pipeline.From(ctx), inner, errors.New("stale")))
}

func TestHeldDiscardsOnceAndNeverWhatWasTaken(t *testing.T) {
	strategy := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		var held loop.Held[int]
		defer held.Discard(next)
		assert.False(t, held.Discard(next))
		held.Call(ctx, next)
		assert.True(t, held.Discard(next))
		assert.False(t, held.Discard(next))
		held.Call(ctx, next)
		return held.Take()
	})
	var discarded []int
	calls := 0
	v, err := pipeline.Must(pipeline.New[int](pipeline.Options{}, strategy)).
		WithDiscard(func(v int) { discarded = append(discarded, v) }).
		Execute(t.Context(), func(context.Context) (int, error) { calls++; return calls, nil })

	require.NoError(t, err)
	assert.Equal(t, 2, v)
	assert.Equal(t, []int{1}, discarded)
}

func TestInterruptedTakesAnInnerDeadlineForAFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	inner := &outcome.CanceledError{Err: context.DeadlineExceeded, Cause: context.DeadlineExceeded}
	want := &outcome.CanceledError{Err: context.Canceled, Cause: context.Canceled, Last: inner}
	assert.Equal(t, want, loop.Interrupted(pipeline.From(ctx), inner, nil))
}
