//go:build linux

package databases

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/retry"
)

const (
	duplicate = "INSERT INTO accounts VALUES (0, 0)"
	missing   = "SELECT balance FROM accounts WHERE id = 9"
)

func statement(query string) work {
	return func(ctx context.Context, s session) error { return s.exec(ctx, query) }
}

func returning(err error) work { return func(context.Context, session) error { return err } }

// assertAnswer checks that w is tried once inside the standard stack, is undone, and is no fault.
func assertAnswer(t *testing.T, f fixture, w work) {
	t.Helper()
	tries := 0
	err := pipeline.Run(t.Context(), standardStack(), func(ctx context.Context) error { return f.transact(ctx, counted(&tries, w)) })
	require.Error(t, err)
	require.NotErrorIs(t, err, outcome.ErrUnknown)
	assert.False(t, outcome.KindOf(err).IsFault(), err)
	assert.Equal(t, 1, tries, err)
	assert.Zero(t, f.entries(t), err)
}

func TestAnswersAreTriedOnce(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		for _, w := range []work{
			statement(duplicate), statement("UPDATE accounts SET balance = -1"), statement("INSERT INTO accounts (id) VALUES (5)"), statement("NONSENSE"),
			returning(errors.New("insufficient funds")), returning(io.EOF), returning(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}),
			func(ctx context.Context, s session) error { _, err := s.number(ctx, missing); return err },
		} {
			assertAnswer(t, f, w)
		}
	})
}

func TestADeferredConstraintIsAnAnswer(t *testing.T) {
	each(t, slices.Concat(onPostgres, onSQLite), func(t *testing.T, f fixture) {
		f.run(t, "CREATE TABLE cards (account INT REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
		defer f.run(t, "DROP TABLE cards")
		assertAnswer(t, f, func(_ context.Context, s session) error { s.run(t, "INSERT INTO cards VALUES (9)"); return nil })
	})
}

func TestASwallowedErrorFailsTheCommit(t *testing.T) {
	each(t, onPostgres, func(t *testing.T, f fixture) {
		assertAnswer(t, f, func(ctx context.Context, s session) error { require.Error(t, s.exec(ctx, duplicate)); return nil })
	})
}

func TestWorkThatCommitsIsNotRepeated(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		for i, after := range []error{nil, io.EOF} {
			err := eagerly(t.Context(), func(ctx context.Context) error {
				if f.pool != nil {
					return resilientsql.TransactOn(ctx, f.pool.Begin, func(ctx context.Context, tx pgx.Tx) error {
						return errors.Join(pgxSession(tx).exec(ctx, addEntry), tx.Commit(ctx), after)
					})
				}
				return resilientsql.Transact(ctx, f.db, nil, func(ctx context.Context, tx *sql.Tx) error {
					return errors.Join(sqlSession(tx).exec(ctx, addEntry), tx.Commit(), after)
				})
			})
			require.ErrorIs(t, err, outcome.ErrUnknown)
			assert.Equal(t, i+1, f.entries(t))
		}
	})
}

func TestAPanicRollsBack(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		assert.PanicsWithValue(t, "boom", func() {
			_ = f.transact(t.Context(), counted(new(int), func(context.Context, session) error { panic("boom") }))
		})
		assert.Zero(t, f.entries(t))
	})
}

func TestAWrongLoginFailsAtOnce(t *testing.T) {
	each(t, onServers, func(t *testing.T, f fixture) {
		s := f.server
		for _, dsn := range []string{s.dsn(s.addr(), "wrong", s.database), s.dsn(s.addr(), password, "missing")} {
			c := f.open(t, dsn)
			for _, err := range []error{c.transact(t.Context(), returning(nil)), c.write(t.Context(), addEntry)} {
				require.NotErrorIs(t, err, retry.ErrMaxElapsed)
				assert.Equal(t, outcome.KindCallerFault, outcome.KindOf(err), err)
			}
		}
	})
}

func fromFile(t *testing.T, strategy string) *pipeline.Pipeline[any] {
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), []byte("version: 1\npipelines:\n  database:\n    - "+strategy)))
	p, err := pipelineFromFile(r)
	require.NoError(t, err)
	return p
}

func TestAnswersOpenNoCircuit(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		p := fromFile(t, "breaker: {consecutive_failures: 2}")
		through := resilientsql.WithPipeline(p)
		read := func(ctx context.Context) (int, error) { return f.number(ctx, missing) }
		for range 3 {
			_, err := resilientsql.Read(t.Context(), read, through)
			require.ErrorIs(t, err, sql.ErrNoRows)
			_, err = pipeline.Do(t.Context(), p, read)
			require.ErrorIs(t, err, sql.ErrNoRows)
			require.Equal(t, outcome.KindCallerFault, outcome.KindOf(f.write(t.Context(), duplicate, through)))
			require.Equal(t, outcome.KindCallerFault, outcome.KindOf(f.transact(t.Context(), statement(duplicate), through)))
		}
		require.NoError(t, f.write(t.Context(), addEntry, through))
	})
}

func TestAMissingRowIsAnAnswerToThePlainStack(t *testing.T) {
	each(t, all, func(t *testing.T, f fixture) {
		tries := 0
		_, err := pipeline.Do(t.Context(), standardStack(), func(ctx context.Context) (int, error) { tries++; return f.number(ctx, missing) })
		require.ErrorIs(t, err, sql.ErrNoRows)
		assert.Equal(t, 1, tries)
	})
}

func TestTheCodeOfTheDocs(t *testing.T) {
	each(t, onPostgres[:1], func(t *testing.T, f fixture) {
		require.NoError(t, withdraw(t.Context(), f.db, 0, 10))
		require.NoError(t, withdrawOnPool(t.Context(), openPool(t, f.dsn(t)).pool, 0, 5))
		balance, err := balanceOf(t.Context(), f.db, fromFile(t, "standard: {}"), 0)
		require.NoError(t, err)
		assert.Equal(t, 985, balance)
	})
}
