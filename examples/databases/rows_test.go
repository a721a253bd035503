//go:build linux

package databases

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
)

// large gives more rows than a driver's buffer holds.
const (
	large = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)
		SELECT a.i, 'some text to fill the buffers of the driver and the socket' FROM n a, n b`
	largeRows = 100 * 100
)

type rows interface {
	Next() bool
	Err() error
}

// queryLarge runs large through p, by Read or without the adapter. It calls queried in each attempt.
func queryLarge(t *testing.T, f fixture, p *pipeline.Pipeline[any], read bool, queried func()) (rows, error) {
	if f.pool != nil {
		return through(t, p, read, func(ctx context.Context) (pgx.Rows, error) {
			defer queried()
			return f.pool.Query(ctx, large)
		})
	}
	return through(t, p, read, func(ctx context.Context) (*sql.Rows, error) {
		defer queried()
		return f.db.QueryContext(ctx, large)
	})
}

func through[T any](t *testing.T, p *pipeline.Pipeline[any], read bool, query func(context.Context) (T, error)) (T, error) {
	if read {
		return resilientsql.Read(t.Context(), query, resilientsql.WithPipeline(p))
	}
	return pipeline.Do(t.Context(), p, query)
}

func assertWhole(t *testing.T, r rows, err error) {
	t.Helper()
	require.NoError(t, err)
	time.Sleep(poll) // A cancellation would take effect by now.
	n := 0
	for r.Next() {
		n++
	}
	require.NoError(t, r.Err())
	assert.Equal(t, largeRows, n)
}

func (c client) inUse() int {
	if c.pool != nil {
		return int(c.pool.Stat().AcquiredConns())
	}
	return c.db.Stats().InUse
}

func TestRowsAreReadWholeThroughATimeout(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		for _, read := range []bool{false, true} {
			for _, p := range []*pipeline.Pipeline[any]{standardStack(), fromFile(t, "timeout: {timeout: 1m}")} {
				r, err := queryLarge(t, f, p, read, func() {})
				assertWhole(t, r, err)
			}
		}
	})
}

func TestRowsThatAHedgeDropsAreClosed(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		p := pipelineOf(hedge.New(hedge.Options[any]{MaxHedgedAttempts: 1, Delay: time.Millisecond}))
		for _, read := range []bool{false, true} {
			var both sync.WaitGroup
			both.Add(2)
			r, err := queryLarge(t, f, p, read, func() { both.Done(); both.Wait() })
			assertWhole(t, r, err)
			require.Eventually(t, func() bool { return f.inUse() == 0 }, 10*time.Second, poll)
		}
	})
}

func TestADrainLetsTheTransactionInFlightCommit(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		ctx, drain := pipeline.WithDrain(t.Context())
		w := counted(new(int), func(ctx context.Context, s session) error { drain(); return s.exec(ctx, addEntry) })
		require.NoError(t, f.transact(ctx, w, resilientsql.WithPipeline(standardStack())))
		require.ErrorIs(t, f.transact(ctx, w), outcome.ErrDrained)
		assert.Equal(t, 2, f.entries(t))
	})
}
