//go:build linux

package databases

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
)

// eagerly runs op inside every sort of strategy that repeats.
func eagerly(ctx context.Context, op func(context.Context) error) error {
	everything := func(predicate.Arguments[any]) bool { return true }
	p := pipelineOf(retry.New(retry.Options[any]{MaxRetryAttempts: 3, ShouldHandle: everything}),
		hedge.New(hedge.Options[any]{MaxHedgedAttempts: 1, Delay: patient, ShouldHandle: everything}), standardStack().AsStrategy())
	return retry.Do(ctx, func(ctx context.Context) error { return pipeline.Run(ctx, p, op) })
}

func TestACommitWhoseAnswerIsLostRunsOnce(t *testing.T) {
	each(t, onServers, func(t *testing.T, f fixture) {
		c, proxy := f.proxied(t)
		proxy.loseAnswerTo("commit", nil)
		tries := 0
		err := eagerly(t.Context(), func(ctx context.Context) error { return c.transact(ctx, counted(&tries, nil)) })
		require.ErrorIs(t, err, outcome.ErrUnknown)
		assert.Equal(t, 1, tries)
		assert.Equal(t, 1, f.entries(t))
	})
}

func TestACancellationDuringTheCommitLeavesItUnknown(t *testing.T) {
	each(t, onServers, func(t *testing.T, f fixture) {
		c, proxy := f.proxied(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		proxy.loseAnswerTo("commit", func() { cancel(); time.Sleep(5 * poll) })
		err := eagerly(ctx, func(ctx context.Context) error { return c.transact(ctx, counted(new(int), nil)) })
		require.ErrorIs(t, err, outcome.ErrUnknown)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 1, f.entries(t))
	})
}

func TestASessionEndedDuringTheCommitLeavesItUnknown(t *testing.T) {
	each(t, onPostgres, func(t *testing.T, f fixture) {
		f.run(t, `CREATE OR REPLACE FUNCTION quit() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(10); RETURN NULL; END'`,
			"CREATE CONSTRAINT TRIGGER quit AFTER INSERT ON ledger INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION quit()")
		tries := 0
		require.ErrorIs(t, f.transact(t.Context(), counted(&tries, nil)), outcome.ErrUnknown)
		assert.Equal(t, 1, tries)
	})
}

func TestAStatementWhoseAnswerIsLostRunsOnce(t *testing.T) {
	each(t, onServers, func(t *testing.T, f fixture) {
		c, proxy := f.proxied(t)
		proxy.loseAnswerTo("insert", nil)
		err := eagerly(t.Context(), func(ctx context.Context) error { return c.write(ctx, addEntry) })
		require.ErrorIs(t, err, outcome.ErrUnknown)
		assert.Equal(t, 1, f.entries(t))
	})
}

// This is why Write takes a connection from the pool.
func TestABareExecOnLibPQIsSentTwice(t *testing.T) {
	each(t, onPostgres[2:], func(t *testing.T, f fixture) {
		c, proxy := f.proxied(t)
		proxy.loseAnswerTo("insert", nil)
		c.run(t, addEntry)
		assert.Equal(t, 2, f.entries(t))
	})
}

func TestAConnectionLostBeforeTheCommitIsRetried(t *testing.T) {
	for name, word := range map[string]string{"at the start": "serializable", "in the work": "insert"} {
		t.Run(name, func(t *testing.T) {
			each(t, onServers, func(t *testing.T, f fixture) {
				c, proxy := f.proxied(t)
				var cut atomic.Bool
				proxy.loseAnswerTo(word, func() { cut.Store(true) })
				require.NoError(t, c.transact(t.Context(), counted(new(int), nil)))
				assert.True(t, cut.Load())
				assert.Equal(t, 1, f.entries(t))
			})
		})
	}
}

func TestASessionEndedInTheWorkIsRetried(t *testing.T) {
	quit := map[*server]string{postgres: "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(10)", mariadb: "KILL CONNECTION_ID()"}
	each(t, onServers, func(t *testing.T, f fixture) {
		tries := 0
		require.NoError(t, f.transact(t.Context(), counted(&tries, func(ctx context.Context, s session) error {
			if tries > 1 {
				return nil
			}
			return s.exec(ctx, quit[f.server])
		})))
		assert.Equal(t, 2, tries)
		assert.Equal(t, 1, f.entries(t))
	})
}

func TestAReadWhoseAnswerIsLostIsRetried(t *testing.T) {
	each(t, onServers, func(t *testing.T, f fixture) {
		c, proxy := f.proxied(t)
		var cut atomic.Bool
		proxy.loseAnswerTo("accounts", func() { cut.Store(true) })
		n, err := resilientsql.Read(t.Context(), func(ctx context.Context) (int, error) {
			return c.number(ctx, "SELECT COUNT(*) FROM accounts")
		}, resilientsql.WithPipeline(standardStack()))
		require.NoError(t, err)
		assert.Equal(t, 2, n)
		assert.True(t, cut.Load())
	})
}

func TestARestartIsRiddenOut(t *testing.T) {
	const (
		downtime = 2 * time.Second
		callers  = 4 // of each driver
	)
	for _, drivers := range [][]backend{onPostgres, onMariaDB} {
		each(t, drivers[:1], func(t *testing.T, f fixture) {
			var (
				wg                 sync.WaitGroup
				ids, done, unknown atomic.Int64
				back               atomic.Bool
			)
			for _, b := range drivers {
				c := b.open(t, b.dsn(t))
				for caller := range callers {
					wg.Go(func() {
						for last := false; !last; {
							last = back.Load()
							insert := fmt.Sprintf("INSERT INTO ledger VALUES (%d)", ids.Add(1))
							var err error
							if caller == 0 {
								err = c.write(t.Context(), insert)
							} else {
								err = c.transact(t.Context(), func(ctx context.Context, s session) error { return s.exec(ctx, insert) })
							}
							if errors.Is(err, outcome.ErrUnknown) {
								unknown.Add(1)
							} else if assert.NoError(t, err, b.name) {
								done.Add(1)
							}
						}
					})
				}
			}
			assert.Eventually(t, func() bool { return done.Load() > 100 }, patient, poll)
			f.server.stop()
			time.Sleep(downtime)
			err := f.server.start()
			back.Store(true)
			wg.Wait()
			require.NoError(t, err)

			fresh := f.open(t, f.dsn(t))
			entries := fresh.entries(t)
			t.Log(done.Load(), "done,", unknown.Load(), "unknown,", entries, "entries")
			assert.Equal(t, entries, fresh.get(t, "SELECT COUNT(DISTINCT id) FROM ledger"), "none twice")
			assert.GreaterOrEqual(t, entries, int(done.Load()))
			assert.LessOrEqual(t, entries, int(done.Load()+unknown.Load()))
		})
	}
}
