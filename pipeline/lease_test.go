package pipeline_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
)

func cursorHold(c *cursor) *pipeline.Lease { return &c.lease }

func holding(p *pipeline.Pipeline[*cursor]) *pipeline.Pipeline[*cursor] {
	return p.WithDiscard((*cursor).Close).WithLease(cursorHold)
}

func onePermit[T any]() pipeline.Strategy[T] {
	return limiter.New(limiter.Options[T]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})})
}

// findHold stores the Hold that a strategy sees.
func findHold[T any](found **pipeline.Lease) pipeline.Strategy[T] {
	return pipeline.StrategyFunc[T](func(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
		out := next.Call(ctx)
		*found = pipeline.LeaseOf(ctx, out)
		return out
	})
}

func TestALeaseReleasesOnceAndInOrder(t *testing.T) {
	var (
		h     pipeline.Lease
		calls []int
	)
	h.Keep(func() { calls = append(calls, 1) })
	h.Keep(nil)
	h.Keep(func() { panic("boom") })
	h.Keep(func() { calls = append(calls, 2) })
	assert.Empty(t, calls)
	assert.PanicsWithValue(t, "boom", h.Release)
	h.Release()
	assert.Equal(t, []int{1, 2}, calls)

	for _, keepsNothing := range []*pipeline.Lease{&h, nil} {
		keepsNothing.Keep(func() { calls = append(calls, 3) })
		keepsNothing.Release()
	}
	assert.Equal(t, []int{1, 2, 3, 3}, calls)
}

func TestEveryReleaseReturnsAfterTheKeptFunctions(t *testing.T) {
	for range 500 {
		var (
			h           pipeline.Lease
			early, late atomic.Int32
			group       sync.WaitGroup
		)
		h.Keep(func() { early.Add(1) })
		for range 4 {
			group.Go(func() { h.Keep(func() { late.Add(1) }) })
			group.Go(func() {
				h.Release()
				assert.EqualValues(t, 1, early.Load())
			})
		}
		group.Wait()
		require.EqualValues(t, 4, late.Load())
	}
}

func TestHoldOfFindsOnlyTheLeaseOfASuccess(t *testing.T) {
	var found *pipeline.Lease
	p := plain(t, findHold[*cursor](&found))
	c, _ := holding(p).Execute(t.Context(), openCursor)
	assert.Same(t, &c.lease, found)

	_, _ = holding(p).Execute(t.Context(), func(context.Context) (*cursor, error) { return c, errBoom })
	assert.Nil(t, found)
	_, _ = p.Execute(t.Context(), openCursor)
	assert.Nil(t, found, "WithLease makes a copy")
	_, _ = holding(plain[*cursor](t)).Execute(t.Context(), func(ctx context.Context) (*cursor, error) { return p.Execute(ctx, openCursor) })
	assert.Nil(t, found, "another execution inherits nothing")
	assert.Nil(t, pipeline.LeaseOf(pipeline.Context{}, outcome.Of(c, nil)))

	assert.Same(t, p, p.WithLease(nil))
	assert.Nil(t, (*pipeline.Pipeline[*cursor])(nil).WithLease(cursorHold))
}

func TestAnEarlierLeaseFunctionIsAskedFirst(t *testing.T) {
	var found *pipeline.Lease
	for _, first := range []*pipeline.Lease{new(pipeline.Lease), nil} {
		p := plain(t, findHold[*cursor](&found)).WithLease(func(*cursor) *pipeline.Lease { return first })
		if c, _ := holding(p).Execute(t.Context(), openCursor); first == nil {
			assert.Same(t, &c.lease, found)
		} else {
			assert.Same(t, first, found)
		}
	}
}

func TestAValueOfAnotherTypeHasNoLease(t *testing.T) {
	found := new(pipeline.Lease)
	inner := plain(t, findHold[any](&found), answer[any]("text", nil))
	_, err := holding(plain(t, pipeline.Adapt[*cursor](inner.AsStrategy()))).Execute(t.Context(), openCursor)
	require.Error(t, err)
	assert.Nil(t, found)
}

func TestALimiterAtAnyDepthLeasesItsPermit(t *testing.T) {
	for name, p := range map[string]*pipeline.Pipeline[*cursor]{
		"plain":              holding(plain(t, onePermit[*cursor]())),
		"after a discard":    holding(plain(t, twice[*cursor](), onePermit[*cursor]())),
		"adapted":            holding(plain(t, pipeline.Adapt[*cursor](onePermit[any]()))),
		"nested":             holding(plain(t, plain(t, onePermit[*cursor]()).AsStrategy())),
		"nested and joined":  holding(plain(t, build(t, quiet(), build(t, quiet(), onePermit[*cursor]()).AsStrategy()).AsStrategy())),
		"nested and adapted": holding(plain(t, pipeline.Adapt[*cursor](plain(t, onePermit[any]()).AsStrategy()))),
		"set on the inner":   plain(t, holding(plain(t, onePermit[*cursor]())).AsStrategy()),
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				c, err := p.Execute(t.Context(), openCursor)
				require.NoError(t, err)
				_, err = p.Execute(t.Context(), openCursor)
				require.ErrorIs(t, err, outcome.ErrRejected)
				c.Close()
			}
		})
	}
}

func TestAResultThatAHedgeSetsAsideKeepsNoPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := holding(plain(t, hedge.New(hedge.Options[*cursor]{
			MaxHedgedAttempts: 1, Delay: time.Hour, Unbudgeted: true,
			ShouldHandle: func(a predicate.Arguments[*cursor]) bool { return a.Attempt == 0 },
		}), onePermit[*cursor]()))
		var opened []*cursor
		winner, err := p.Execute(t.Context(), func(context.Context) (*cursor, error) {
			opened = append(opened, new(cursor))
			return opened[len(opened)-1], nil
		})
		require.NoError(t, err)
		require.Len(t, opened, 2)
		assert.Same(t, opened[1], winner)

		_, err = p.Execute(t.Context(), openCursor)
		require.ErrorIs(t, err, outcome.ErrRejected)
		winner.Close()
		_, err = p.Execute(t.Context(), openCursor)
		require.NoError(t, err)
	})
}
