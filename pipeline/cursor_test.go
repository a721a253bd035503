package pipeline_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
)

// queryRows stop when their context ends, as those of a database do.
type queryRows struct {
	ctx    context.Context
	closed bool
}

func (r *queryRows) Scan(...any) error { return r.ctx.Err() }
func (r *queryRows) Close()            { r.closed = true }

func query(ctx context.Context) (*queryRows, error) { return &queryRows{ctx: ctx}, nil }

type anyRows interface{ Scan(dest ...any) error }

func TestRowsCanBeReadForAsLongAsTheCallersContextLasts(t *testing.T) {
	stack := func() *pipeline.Pipeline[any] { return untyped(standard.New(standard.Defaults[any]())) }
	for name, run := range map[string]func(context.Context) (anyRows, error){
		"typed": func(ctx context.Context) (anyRows, error) {
			return pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(standard.Defaults[*queryRows]()))).Execute(ctx, query)
		},
		"untyped":    func(ctx context.Context) (anyRows, error) { return pipeline.Do(ctx, stack(), query) },
		"no timeout": func(ctx context.Context) (anyRows, error) { return retry.DoValue(ctx, query) },
		"an interface, nested": func(ctx context.Context) (anyRows, error) {
			return pipeline.Do(ctx, stack(), func(ctx context.Context) (anyRows, error) { return pipeline.Do(ctx, stack(), query) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				rows, err := run(ctx)
				require.NoError(t, err)
				time.Sleep(time.Hour)
				runtime.GC()
				require.NoError(t, rows.Scan())
				cancel()
				synctest.Wait()
				require.ErrorIs(t, rows.Scan(), context.Canceled)
			})
		})
	}
}

func TestATimeoutStillEndsAQueryAndRowsThatAreReadWithinIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := untyped(timeout.New(timeout.Options[any]{Timeout: time.Second}))
		_, err := pipeline.Do(t.Context(), p, func(ctx context.Context) (*queryRows, error) { <-ctx.Done(); return nil, ctx.Err() })
		require.ErrorIs(t, err, context.DeadlineExceeded)

		err = pipeline.Run(t.Context(), p, func(ctx context.Context) error {
			rows, err := retry.DoValue(ctx, query)
			require.NoError(t, err)
			time.Sleep(time.Minute)
			return rows.Scan()
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestRowsThatAStrategyDropsAreClosed(t *testing.T) {
	var all []*queryRows
	p := untyped(retry.New(retry.Options[any]{MaxRetryAttempts: 1, ShouldHandle: predicate.Results(func(any) bool { return true })}))
	_, err := pipeline.Do(t.Context(), p, func(ctx context.Context) (*queryRows, error) {
		all = append(all, &queryRows{ctx: ctx})
		return all[len(all)-1], nil
	})
	require.NoError(t, err)
	assert.True(t, all[0].closed)
	assert.False(t, all[1].closed)
}

// countingParent counts the contexts that follow it.
type countingParent struct {
	context.Context
	done      chan struct{}
	followers atomic.Int32
}

func (p *countingParent) Done() <-chan struct{} { return p.done }

func (p *countingParent) AfterFunc(func()) func() bool {
	p.followers.Add(1)
	return func() bool { p.followers.Add(-1); return true }
}

func TestRowsThatAreGoneLeaveNothingInALongLivedContext(t *testing.T) {
	parent := &countingParent{Context: context.Background(), done: make(chan struct{})}
	p := untyped(timeout.New(timeout.Defaults[any]()))
	for range 100 {
		_, err := pipeline.Do(parent, p, query)
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { runtime.GC(); return parent.followers.Load() == 0 }, time.Minute, time.Millisecond)
}
