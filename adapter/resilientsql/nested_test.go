package resilientsql_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func hedged() pipeline.Strategy[any] {
	o := hedge.Defaults[any]()
	o.Delay = time.Second
	return hedge.New(o)
}

// repeaters returns pipelines that would each call a slow or failing operation again.
func repeaters() map[string]func() *pipeline.Pipeline[any] {
	limit := timeout.New(timeout.Options[any]{Timeout: 5 * time.Second})
	return map[string]func() *pipeline.Pipeline[any]{
		"standard":         standardStack,
		"retry everything": func() *pipeline.Pipeline[any] { return pipelineOf(retryEverything(), limit) },
		"hedge":            func() *pipeline.Pipeline[any] { return pipelineOf(retryEverything(), hedged(), limit) },
	}
}

// writers are the calls that write, by the step that makes the write take effect.
var writers = map[string]func(context.Context, *sql.DB, ...resilientsql.Option) error{
	"commit": func(ctx context.Context, db *sql.DB, opts ...resilientsql.Option) error {
		return resilientsql.Transact(ctx, db, nil, update, opts...)
	},
	"update": func(ctx context.Context, db *sql.DB, opts ...resilientsql.Option) error {
		return resilientsql.Write(ctx, db, updateAlone, opts...)
	},
}

func TestAWriteWithNoAnswerIsSentOnce(t *testing.T) {
	for step, write := range writers {
		for name, newPipeline := range repeaters() {
			for _, delay := range []time.Duration{0, 2 * time.Second, time.Hour} {
				test := func(t *testing.T, call func(context.Context, *sql.DB) error) {
					f := &fake{script: script{step: {io.EOF}}, delay: map[string]time.Duration{step: delay}}
					withDB(t, f, func(t *testing.T, db *sql.DB) {
						err := retry.Do(t.Context(), func(ctx context.Context) error { return call(ctx, db) }, retry.WithRetryIf(func(error) bool { return true }))
						require.ErrorIs(t, err, outcome.ErrUnknown)
						assert.Equal(t, 1, f.count(step))
					})
				}
				t.Run(step+"/inside "+name+"/"+delay.String(), func(t *testing.T) {
					test(t, func(ctx context.Context, db *sql.DB) error {
						return pipeline.Run(ctx, newPipeline(), func(ctx context.Context) error { return write(ctx, db) })
					})
				})
				t.Run(step+"/with "+name+"/"+delay.String(), func(t *testing.T) {
					test(t, func(ctx context.Context, db *sql.DB) error {
						return write(ctx, db, resilientsql.WithPipeline(newPipeline()))
					})
				})
			}
		}
	}
}

func TestAWriteThatSucceededIsNotRepeatedAfterALaterFailure(t *testing.T) {
	for step, write := range writers {
		for name, newPipeline := range repeaters() {
			t.Run(step+"/"+name, func(t *testing.T) {
				f := &fake{script: script{step: {nil, errDuplicate}}}
				withDB(t, f, func(t *testing.T, db *sql.DB) {
					err := pipeline.Run(t.Context(), newPipeline(), func(ctx context.Context) error {
						if err := write(ctx, db); err != nil {
							return err
						}
						err := write(ctx, db) // Its refusal must lift only its own limit.
						time.Sleep(2 * time.Second)
						return errors.New(err.Error())
					})
					require.EqualError(t, err, errDuplicate.Error())
					assert.Equal(t, 2, f.count(step))
				})
			})
		}
	}
}

func TestARefusedWriteLeavesTheOperationRepeatable(t *testing.T) {
	for step, write := range writers {
		f := &fake{script: script{step: {errDuplicate}}}
		withDB(t, f, func(t *testing.T, db *sql.DB) {
			require.NoError(t, retry.Do(t.Context(), func(ctx context.Context) error {
				if err := write(ctx, db); err != nil {
					return errOwn
				}
				return nil
			}))
			assert.Equal(t, 2, f.count(step))
		})
	}
}

func TestOneOfAHedgesTransactionsCommits(t *testing.T) {
	f := &fake{delay: map[string]time.Duration{"update": 1500 * time.Millisecond, "commit": 5 * time.Second}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, update, resilientsql.WithPipeline(pipelineOf(hedged()))))
		assert.Equal(t, []int{2, 1, 1}, []int{f.count("begin"), f.count("commit"), f.count("rollback")})
	})
}

func TestATransactionAroundACommittedOneIsNotRepeated(t *testing.T) {
	f := &fake{script: script{"commit": {nil, errConflict}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		err := resilientsql.Transact(t.Context(), db, nil, func(ctx context.Context, _ *sql.Tx) error {
			return resilientsql.Transact(ctx, db, nil, update)
		})
		require.ErrorIs(t, err, errConflict)
		assert.Equal(t, "begin "+committed+" commit", f.steps())
	})
}

func TestAnswersAreTriedOnceAndOpenNoCircuit(t *testing.T) {
	const calls = 100
	each(t, "answer", []error{errDuplicate, sql.ErrNoRows, errOwn, io.EOF, retry.Permanent(errOwn)}, func(t *testing.T, answer error) {
		f := &fake{always: map[string]error{"update": answer}}
		withDB(t, f, func(t *testing.T, db *sql.DB) {
			stack, eager := standardStack(), pipelineOf(retryEverything())
			for range calls {
				require.ErrorIs(t, resilientsql.Transact(t.Context(), db, nil, update, resilientsql.WithPipeline(stack)), answer)
				require.ErrorIs(t, resilientsql.Transact(t.Context(), db, nil, update, resilientsql.WithPipeline(eager)), answer)
				require.ErrorIs(t, pipeline.Run(t.Context(), stack, func(ctx context.Context) error { return resilientsql.Transact(ctx, db, nil, update) }), answer)
				time.Sleep(100 * time.Millisecond)
			}
			assert.Equal(t, 3*calls, f.count("update"))
		})
	})
}

func TestContentionUsesNoRetryOfAPipelineAndOpensNoCircuit(t *testing.T) {
	f := &fake{script: script{"update": slices.Repeat([]error{errConflict}, 8)}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		stack := resilientsql.WithPipeline(standardStack())
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, update, stack))

		f.always = map[string]error{"update": errConflict}
		for range 100 {
			start := time.Now()
			err := resilientsql.Transact(t.Context(), db, nil, update, stack, resilientsql.WithMaxElapsed(100*time.Millisecond))
			require.ErrorIs(t, err, retry.ErrMaxElapsed)
			require.NotErrorIs(t, err, outcome.ErrRejected)
			require.LessOrEqual(t, time.Since(start), 100*time.Millisecond)
		}
	})
}

func TestAPipelineDecidesAboutAnOutage(t *testing.T) {
	f := &fake{script: script{"connect": {errDial, errDial}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		stack := resilientsql.WithPipeline(standardStack())
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, update, stack))

		f.always = map[string]error{"begin": errDial}
		rejected := 0
		for range 100 {
			err := resilientsql.Transact(t.Context(), db, nil, update, stack)
			require.Error(t, err)
			if errors.Is(err, outcome.ErrRejected) {
				rejected++
			}
			time.Sleep(100 * time.Millisecond)
		}
		assert.Greater(t, rejected, 50, "once the circuit is open, only probes get through")
	})
}

func TestAnAttemptThatTimesOutBeforeItsCommitIsRetried(t *testing.T) {
	f := new(fake)
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		err := resilientsql.Transact(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			if f.count("begin") == 1 {
				<-ctx.Done()
				return nil
			}
			return update(ctx, tx)
		}, resilientsql.WithPipeline(standardStack()))
		require.NoError(t, err)
		assert.Equal(t, "begin rollback "+committed, f.steps())
	})
}

// The query may be a statement of the transaction, which its failure has ended. On MySQL, a second
// try would succeed outside the transaction, and so would the rest of the work.
func TestAReadInATransactionLeavesRetriesToIt(t *testing.T) {
	for name, opt := range map[string]resilientsql.Option{
		"alone":           {},
		"with a pipeline": resilientsql.WithPipeline(pipelineOf(retryEverything(), hedged())),
	} {
		for failure, s := range map[string]script{
			"deadlock":        {"select": {mysql(1213, "40001")}},
			"lost connection": {"select": {io.EOF}, "rollback": {io.EOF}},
		} {
			t.Run(name+"/"+failure, func(t *testing.T) {
				f := &fake{script: s, delay: map[string]time.Duration{"select": 2 * time.Second}}
				withDB(t, f, func(t *testing.T, db *sql.DB) {
					require.NoError(t, resilientsql.Transact(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
						_, err := resilientsql.Read(ctx, func(ctx context.Context) (sql.Result, error) {
							return tx.ExecContext(ctx, "select")
						}, opt)
						return err
					}))
					assert.Equal(t, "begin select rollback begin select commit", f.steps())
				})
			})
		}
	}
}

func TestAReadAfterATransactionRetriesAgain(t *testing.T) {
	f := &fake{script: script{"select": {errConflict}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		kept := make(chan context.Context, 1)
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, func(ctx context.Context, _ *sql.Tx) error {
			kept <- context.WithoutCancel(ctx)
			return nil
		}))
		_, err := resilientsql.Read(<-kept, func(ctx context.Context) (sql.Result, error) { return db.ExecContext(ctx, "select") })
		require.NoError(t, err)
	})
}

func TestAPipelineCannotReportAWriteThatWasNotMade(t *testing.T) {
	hide := fallback.New(fallback.Options[any]{Action: func(predicate.Arguments[any]) (any, error) { return struct{}{}, nil }})
	for step, write := range writers {
		t.Run(step+"/fallback", func(t *testing.T) {
			withDB(t, &fake{script: script{step: {errDuplicate}, "connect": {errDial}}}, func(t *testing.T, db *sql.DB) {
				opt := resilientsql.WithPipeline(pipelineOf(hide))
				require.ErrorIs(t, write(t.Context(), db, opt), errDial)
				require.ErrorIs(t, write(t.Context(), db, opt), errDuplicate)
				require.NoError(t, write(t.Context(), db, opt))
			})
		})
		t.Run(step+"/cache", func(t *testing.T) {
			f := new(fake)
			opt := resilientsql.WithPipeline(pipelineOf(cache.New(cache.Options[any]{
				Key: func(context.Context) string { return "ann" }, TTL: time.Hour,
			})))
			db := sql.OpenDB(f)
			defer func() { assert.NoError(t, db.Close()) }()
			look := func(context.Context, *sql.Tx) error { return nil }
			require.NoError(t, resilientsql.Transact(t.Context(), db, &sql.TxOptions{ReadOnly: true}, look, opt))
			err := write(t.Context(), db, opt)
			assert.Equal(t, f.count("update") == 1, err == nil, "steps: %s; error: %v", f.steps(), err)
		})
	}
}

type savepoint struct{}

func (savepoint) Commit(context.Context) error   { return nil }
func (savepoint) Rollback(context.Context) error { return nil }

func TestAConflictInASavepointRunsTheWholeTransactionAgain(t *testing.T) {
	f := &fake{script: script{"update": {state("40001")}}}
	withDB(t, f, func(t *testing.T, db *sql.DB) {
		begin := func(context.Context) (savepoint, error) { return savepoint{}, nil }
		require.NoError(t, resilientsql.Transact(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			return resilientsql.TransactOn(ctx, begin, func(ctx context.Context, _ savepoint) error { return update(ctx, tx) })
		}))
		assert.Equal(t, "begin update rollback "+committed, f.steps())
	})
}
