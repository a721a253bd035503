package resilientsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
)

func TestRead(t *testing.T) {
	test := func(wantCalls int) func(*testing.T, error) {
		return func(t *testing.T, fault error) {
			synctest.Test(t, func(t *testing.T) {
				calls := 0
				got, err := resilientsql.Read(t.Context(), func(context.Context) (string, error) {
					calls++
					if calls == 1 {
						return "", fault
					}
					return "row", nil
				})
				require.Equal(t, wantCalls, calls)
				if calls == 1 {
					require.ErrorIs(t, err, fault)
					return
				}
				require.NoError(t, err)
				assert.Equal(t, "row", got)
			})
		}
	}
	each(t, "again", slices.Concat(conflicts, losses), test(2))
	each(t, "once", slices.Concat(refusals, failures, []error{errOwn, sql.ErrNoRows}), test(1))
}

func TestAMissingRowIsReturnedAsItIs(t *testing.T) {
	_, err := resilientsql.Read(t.Context(), func(context.Context) (int, error) { return 0, sql.ErrNoRows })
	assert.Same(t, sql.ErrNoRows, err)
}

func TestWrite(t *testing.T) {
	write := func(t *testing.T, s script, opts ...resilientsql.Option) (sent int, err error) {
		f := &fake{script: s}
		withDB(t, f, func(t *testing.T, db *sql.DB) { err = resilientsql.Write(t.Context(), db, updateAlone, opts...) })
		return f.count("update"), err
	}
	each(t, "conflict", conflicts, func(t *testing.T, fault error) {
		sent, err := write(t, script{"update": {fault}})
		require.NoError(t, err)
		assert.Equal(t, 2, sent)
	})
	each(t, "never sent", losses, func(t *testing.T, fault error) {
		sent, err := write(t, script{"connect": {fault}, "ping": {driver.ErrBadConn}})
		require.NoError(t, err)
		assert.Equal(t, 1, sent)
	})
	once := func(unknown bool, opts ...resilientsql.Option) func(*testing.T, error) {
		return func(t *testing.T, fault error) {
			sent, err := write(t, script{"update": {fault}}, opts...)
			require.ErrorIs(t, err, fault)
			assert.Equal(t, unknown, errors.Is(err, outcome.ErrUnknown))
			assert.Equal(t, 1, sent)
		}
	}
	always := resilientsql.WithRetryIf(func(error) bool { return true })
	each(t, "refused", refusals, once(false))
	each(t, "own", []error{errOwn, sql.ErrNoRows}, once(false, always))
	each(t, "no answer", slices.Concat(losses, failures, []error{context.Canceled, context.DeadlineExceeded}), once(true, always))
}
