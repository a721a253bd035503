package resilientsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

const (
	committed  = "begin update commit"
	rolledBack = "begin update rollback"
)

// The errors of the drivers, by what they mean.
var (
	conflicts = []error{
		errConflict, state("40P01"), state("55P03"), fmt.Errorf("wrapped: %w", errConflict),
		mysql(1213, "40001"), mysql(1205, "HY000"), mysql(1020, "HY000"), mysql(3572, "HY000"),
		sqliteMethod(5), sqliteMethod(517), sqliteMethod(262), sqliteField{5}, sqliteField{6},
	}
	refusals = []error{
		errDuplicate, state("23503"), state("P0001"), state("42601"), state("25P02"), state("28P01"), state("3D000"),
		mysql(1062, "23000"), mysql(3819, "HY000"), mysql(1045, "28000"), mysql(1049, "42000"), mysql(1153, "08S01"),
		sqliteMethod(787), sqliteField{19},
		errors.New("commit unexpectedly resulted in rollback"), errors.New("pq: could not complete operation in a failed transaction"),
	}
	losses = []error{
		io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, errDial, errors.New("invalid connection"), errors.New("conn closed"),
		state("57P01"), state("57P03"), state("08006"), state("08007"), state("53300"), mysql(1053, "08S01"), mysql(1927, "70100"), mysql(1040, ""),
	}
	failures = []error{
		state("40003"), state("53100"), state("57014"), state("XX000"), state("08P01"), state(""),
		mysql(1180, "HY000"), mysql(1317, "70100"), sqliteMethod(10), sqliteField{13},
	}
)

func each(t *testing.T, name string, errs []error, test func(t *testing.T, err error)) {
	for _, err := range errs {
		t.Run(name+"/"+err.Error(), func(t *testing.T) { test(t, err) })
	}
}

// transact runs one transaction on a script, and returns its steps and its error.
func transact(t *testing.T, s script) (steps string, err error) {
	f := &fake{script: s}
	withDB(t, f, func(t *testing.T, db *sql.DB) { err = resilientsql.Transact(t.Context(), db, nil, update) })
	return f.steps(), err
}

func TestAnErrorOfTheWork(t *testing.T) {
	each(t, "conflict", conflicts, func(t *testing.T, fault error) {
		steps, err := transact(t, script{"update": {fault}})
		require.NoError(t, err)
		assert.Equal(t, rolledBack+" "+committed, steps)
	})
	each(t, "connection lost", slices.Concat(losses, failures), func(t *testing.T, fault error) {
		steps, err := transact(t, script{"update": {fault}, "rollback": {driver.ErrBadConn}})
		require.NoError(t, err)
		assert.Equal(t, rolledBack+" "+committed, steps)
	})
	once := func(rollback error, wantFault bool) func(*testing.T, error) {
		return func(t *testing.T, fault error) {
			steps, err := transact(t, script{"update": {fault}, "rollback": {rollback}})
			require.ErrorIs(t, err, fault)
			require.NotErrorIs(t, err, outcome.ErrUnknown)
			assert.Equal(t, rolledBack, steps)
			assert.Equal(t, wantFault, outcome.KindOf(err).IsFault())
		}
	}
	each(t, "another connection lost", losses, once(nil, false))
	each(t, "refused", refusals, once(nil, false))
	each(t, "failed", failures, once(nil, true))
	each(t, "failed, and rolled back by SQLite", []error{sqliteField{13}}, once(sqliteField{1}, true))
	each(t, "own", []error{errOwn, sql.ErrNoRows, codedError(5), retry.Permanent(errConflict)}, once(nil, false))
	each(t, "own, and the connection lost", []error{errOwn, errDuplicate}, once(io.EOF, false))
	each(t, "a statement's own deadline", []error{context.DeadlineExceeded}, once(io.EOF, true))
	each(t, "a statement's own deadline in lib/pq", []error{state("57014")}, once(context.DeadlineExceeded, true))
}

// codedError has a Code, but is no database's.
type codedError int

func (codedError) Error() string { return "coded" }
func (e codedError) Code() int   { return int(e) }

func TestAnErrorOfTheCommit(t *testing.T) {
	each(t, "conflict", conflicts, func(t *testing.T, fault error) {
		steps, err := transact(t, script{"commit": {fault}})
		require.NoError(t, err)
		assert.Regexp(t, "^"+committed+" (ROLLBACK )?"+committed+"$", steps)
	})
	once := func(unknown bool) func(*testing.T, error) {
		return func(t *testing.T, fault error) {
			steps, err := transact(t, script{"commit": {fault}})
			require.ErrorIs(t, err, fault)
			assert.Equal(t, unknown, errors.Is(err, outcome.ErrUnknown))
			assert.Equal(t, unknown, outcome.KindOf(err).IsFault())
			assert.Regexp(t, "^"+committed+"( ROLLBACK)?$", steps)
		}
	}
	each(t, "refused", refusals, once(false))
	each(t, "lost", losses, once(true))
	each(t, "failed", failures, once(true))
	each(t, "strange", []error{errors.New("never seen")}, once(true))
}

func TestAFailedCommitOfSQLiteIsRolledBack(t *testing.T) {
	steps, err := transact(t, script{"commit": {sqliteMethod(5)}})
	require.NoError(t, err)
	assert.Equal(t, committed+" ROLLBACK "+committed, steps)
}

func TestAnErrorOfConnecting(t *testing.T) {
	each(t, "unavailable", append([]error{context.DeadlineExceeded}, losses...), func(t *testing.T, fault error) {
		steps, err := transact(t, script{"connect": {fault, fault, fault, fault}})
		require.NoError(t, err)
		assert.Equal(t, committed, steps)
	})
	each(t, "refused", append([]error{errors.New("bad certificate"), errors.Join(errDial, state("28P01"))}, refusals...), func(t *testing.T, fault error) {
		steps, err := transact(t, script{"connect": {fault}})
		require.ErrorIs(t, err, fault)
		assert.Empty(t, steps)
	})
}

func TestDeadConnectionsInThePoolCostNoAttempt(t *testing.T) {
	f := &fake{script: script{"begin": {driver.ErrBadConn, driver.ErrBadConn}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		first, err := db.Conn(t.Context())
		require.NoError(t, err)
		require.NoError(t, db.PingContext(t.Context()))
		require.NoError(t, first.Close())
		start := time.Now()
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, update))
		assert.Zero(t, time.Since(start))
		assert.Equal(t, "begin begin "+committed, f.steps())
	})
}

func TestRetriesEndInTime(t *testing.T) {
	for limit, opts := range map[time.Duration][]resilientsql.Option{time.Minute: {{}}, 5 * time.Second: {resilientsql.WithMaxElapsed(5 * time.Second)}} {
		f := &fake{always: map[string]error{"begin": errDial}}
		withDB(t, f, func(t *testing.T, db *sql.DB) {
			start := time.Now()
			err := resilientsql.Transact(t.Context(), db, nil, update, opts...)
			require.ErrorIs(t, err, retry.ErrMaxElapsed)
			require.ErrorIs(t, err, errDial)
			assert.InDelta(t, limit.Seconds(), time.Since(start).Seconds(), 1)
			assert.Less(t, f.count("begin"), 30+3*int(limit.Seconds()))
		})
	}
}

func TestTheRetriesOfSlowConflictsAreSpread(t *testing.T) {
	const callers, took = 100, time.Second
	for deadline, window := range map[time.Duration]time.Duration{time.Hour: 4 * took, 5 * took: 2 * took} {
		withDB(t, new(fake), func(t *testing.T, db *sql.DB) {
			waits := make([]time.Duration, callers)
			for i := range waits {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				start := time.Now()
				require.NoError(t, resilientsql.Transact(ctx, db, nil, func(context.Context, *sql.Tx) error {
					if time.Since(start) > 0 {
						return nil
					}
					time.Sleep(took)
					return state("40P01")
				}))
				waits[i] = time.Since(start) - took
				cancel()
			}
			assert.InDelta(t, 0, slices.Min(waits), float64(window/4))
			assert.InDelta(t, window, slices.Max(waits), float64(window/4))
		})
	}
}

func TestALockWaitOfMySQLsDefaultLengthIsRetried(t *testing.T) {
	f := &fake{script: script{"update": {mysql(1205, "HY000")}}, delay: map[string]time.Duration{"update": 50 * time.Second}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, update))
		assert.Equal(t, rolledBack+" "+committed, f.steps())
	})
}

func TestAReadOnlyTransactionMayBeRepeated(t *testing.T) {
	f := &fake{script: script{"commit": {io.EOF}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			require.NoError(t, resilientsql.Transact(ctx, db, &sql.TxOptions{ReadOnly: true}, update))
			return errOwn
		}, retry.WithMaxRetries(1))
		require.ErrorIs(t, err, errOwn)
		assert.Equal(t, 3, f.count("commit"))
	})
}

func TestWithRetryIf(t *testing.T) {
	f := &fake{script: script{"update": {errOwn, errDuplicate}, "commit": {io.EOF}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		err := resilientsql.Transact(t.Context(), db, nil, update, resilientsql.WithRetryIf(func(error) bool { return true }))
		require.ErrorIs(t, err, outcome.ErrUnknown)
		assert.Equal(t, rolledBack+" "+rolledBack+" "+committed, f.steps())
	})
}

func TestRollsBackWhenTheWorkDoesNotReturn(t *testing.T) {
	for want, leave := range map[any]func(){"boom": func() { panic("boom") }, nil: runtime.Goexit} {
		f := new(fake)
		withDB(t, f, func(t *testing.T, db *sql.DB) {
			recovered := make(chan any)
			go func() {
				defer func() { recovered <- recover() }()
				_ = resilientsql.Transact(t.Context(), db, nil, func(context.Context, *sql.Tx) error { leave(); return nil })
			}()
			assert.Equal(t, want, <-recovered)
			assert.Equal(t, "begin rollback", f.steps())
		})
	}
}

func TestWorkThatEndsItsTransactionIsNotRepeated(t *testing.T) {
	for name, f := range map[string]*fake{
		"commit succeeds":  {},
		"commit is lost":   {script: script{"commit": {io.EOF}}},
		"commit times out": {delay: map[string]time.Duration{"commit": time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			withDB(t, f, func(t *testing.T, db *sql.DB) {
				err := pipeline.Run(t.Context(), standardStack(), func(ctx context.Context) error {
					return resilientsql.Transact(ctx, db, nil, func(_ context.Context, tx *sql.Tx) error { return tx.Commit() })
				})
				require.ErrorIs(t, err, outcome.ErrUnknown)
				require.ErrorContains(t, err, "work must not commit or roll back")
				assert.Equal(t, "begin commit", f.steps())
			})
		})
	}
}

func TestADeadline(t *testing.T) {
	for step, want := range map[string]string{"begin": "begin", "update": rolledBack, "commit": committed} {
		t.Run("during "+step, func(t *testing.T) {
			f := &fake{delay: map[string]time.Duration{step: time.Hour}}
			withDB(t, f, func(t *testing.T, db *sql.DB) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				start := time.Now()
				err := resilientsql.Transact(ctx, db, nil, update)
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.NotErrorIs(t, err, context.Canceled)
				assert.Equal(t, step == "commit", errors.Is(err, outcome.ErrUnknown))
				assert.Equal(t, want, f.steps())
				assert.Equal(t, time.Second, time.Since(start))
			})
		})
	}
}

func TestACancellationRollsBackWhileTheWorkGoesOn(t *testing.T) {
	f := new(fake)
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		ctx, cancel := context.WithCancel(t.Context())
		err := resilientsql.Transact(ctx, db, nil, func(context.Context, *sql.Tx) error {
			cancel()
			time.Sleep(time.Millisecond)
			assert.Equal(t, "begin rollback", f.steps())
			return nil
		})
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, outcome.ErrUnknown)
		assert.Equal(t, "begin rollback", f.steps())
	})
}

func TestARollbackWithNoAnswerIsGivenUp(t *testing.T) {
	f := &fake{script: script{"update": {errOwn}}, delay: map[string]time.Duration{"rollback": time.Hour}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		start := time.Now()
		require.ErrorIs(t, resilientsql.Transact(t.Context(), db, nil, update), errOwn)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestADrain(t *testing.T) {
	f := &fake{script: script{"update": {nil, errConflict}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		call := func() error {
			ctx, drain := pipeline.WithDrain(t.Context())
			return resilientsql.Transact(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error { drain(); return update(ctx, tx) })
		}
		require.NoError(t, call(), "the attempt in flight commits")
		err := call()
		require.ErrorIs(t, err, outcome.ErrDrained)
		require.ErrorIs(t, err, errConflict)
		assert.Equal(t, committed+" "+rolledBack, f.steps())
	})
}

func TestAnAttemptInFlightMayTransactAfterADrain(t *testing.T) {
	f := new(fake)
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		ctx, drain := pipeline.WithDrain(t.Context())
		require.NoError(t, retry.Do(ctx, func(ctx context.Context) error {
			drain()
			return resilientsql.Transact(ctx, db, nil, update, resilientsql.WithPipeline(standardStack()))
		}))
		assert.Equal(t, committed, f.steps())
	})
}

func TestBadArguments(t *testing.T) {
	var noContext context.Context
	ctx := t.Context()
	err := resilientsql.Transact(noContext, nil, nil, nil,
		resilientsql.WithMaxElapsed(0), resilientsql.WithRetryIf(nil), resilientsql.WithPipeline(nil))
	require.EqualError(t, err, `resilientsql.Transact: ctx is nil
db is nil
work is nil
WithMaxElapsed: d is 0s: must be above 0
WithRetryIf: match is nil
WithPipeline: p was not made by pipeline.New`)
	require.EqualError(t, resilientsql.TransactOn[resilientsql.Tx](ctx, nil, nil), "resilientsql.TransactOn: begin is nil\nwork is nil")
	require.EqualError(t, resilientsql.Write(ctx, nil, nil), "resilientsql.Write: db is nil\nexec is nil")
	require.EqualError(t, resilientsql.WriteOn[int](ctx, nil, nil), "resilientsql.WriteOn: lend is nil\nexec is nil")
	_, err = resilientsql.Read[int](ctx, nil)
	require.EqualError(t, err, "resilientsql.Read: query is nil")

	err = resilientsql.TransactOn(ctx, func(context.Context) (resilientsql.Tx, error) { return nil, nil },
		func(context.Context, resilientsql.Tx) error { return nil })
	require.ErrorContains(t, err, "nil transaction")
	err = resilientsql.WriteOn(ctx, func(context.Context, func(int) error) error { return nil }, func(context.Context, int) error { return nil })
	require.ErrorContains(t, err, "without calling use")
}
