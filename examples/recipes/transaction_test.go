package recipes

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
)

type stateError string

func (e stateError) Error() string    { return "SQLSTATE " + string(e) }
func (e stateError) SQLState() string { return string(e) }

const errConflict = stateError("40001")

// scriptedDB is a database/sql driver that logs its transactions, and fails statements and commits as told.
type scriptedDB struct {
	execErrs, commitErrs []error
	log                  []string
}

func (d *scriptedDB) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *scriptedDB) Driver() driver.Driver                        { return nil }
func (d *scriptedDB) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d *scriptedDB) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (d *scriptedDB) Close() error                                 { return nil }

func (d *scriptedDB) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) {
	d.log = append(d.log, "begin")
	return d, nil
}

func (d *scriptedDB) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), shift(&d.execErrs)
}

func (d *scriptedDB) Rollback() error {
	d.log = append(d.log, "rollback")
	return nil
}

func (d *scriptedDB) Commit() error {
	d.log = append(d.log, "commit")
	return shift(&d.commitErrs)
}

// shift removes and returns the first error, or nil if there is none.
func shift(errs *[]error) (err error) {
	if len(*errs) > 0 {
		err, *errs = (*errs)[0], (*errs)[1:]
	}
	return err
}

func TestTransferIsRepeatedOnlyAfterAConflict(t *testing.T) {
	for name, tc := range map[string]struct {
		work, commit []error
		cancelAfter  time.Duration
		want         error
		log          []string
	}{
		"conflict in the work":   {work: []error{errConflict}, log: []string{"begin", "rollback", "begin", "commit"}},
		"conflict at the commit": {commit: []error{errConflict}, log: []string{"begin", "commit", "begin", "commit"}},
		"duplicate key":          {work: []error{stateError("23505")}, want: stateError("23505"), log: []string{"begin", "rollback"}},
		"commit with no answer":  {commit: []error{io.EOF}, want: outcome.ErrUnknown, log: []string{"begin", "commit"}},
		"cancelled in the delay": {work: []error{errConflict}, cancelAfter: 1, want: context.Canceled, log: []string{"begin", "rollback"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				script := &scriptedDB{execErrs: tc.work, commitErrs: tc.commit}
				db := sql.OpenDB(script)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if tc.cancelAfter > 0 {
					time.AfterFunc(tc.cancelAfter, cancel)
				}
				err := transfer(ctx, db, 1, 2, 10)
				require.NoError(t, db.Close())
				require.ErrorIs(t, err, tc.want)
				assert.Equal(t, tc.log, script.log)
			})
		})
	}
}
