package resilientsql

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

var errNotCommitted = errors.New("the transaction was rolled back before its commit")

// sqlTx is a [Tx] of database/sql.
//
// It rolls back by itself when its context ends. If database/sql did that, [sql.ErrTxDone] would not
// tell a rollback from a commit that the work has made.
type sqlTx struct {
	tx        *sql.Tx
	conn      *sql.Conn
	rollback  func() error // runs once, and then cancels whatever the driver is doing for tx
	stopWatch func() bool
}

func beginSQL(ctx context.Context, db *sql.DB, opts *sql.TxOptions) (*sqlTx, error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, end)
	var tx *sql.Tx
	conn, err := connect(ctx, db, func(conn *sql.Conn) (err error) {
		tx, err = conn.BeginTx(life, opts)
		return err
	})
	inTime := stop()
	if err == nil && !inTime {
		err = ctx.Err()
		_ = conn.Close() // This waits for database/sql to roll back.
	}
	if err != nil {
		end()
		return nil, err
	}
	t := &sqlTx{tx: tx, conn: conn}
	t.rollback = sync.OnceValue(func() error {
		defer end()
		timer := time.AfterFunc(rollbackTimeout, end)
		defer timer.Stop()
		return tx.Rollback()
	})
	t.stopWatch = context.AfterFunc(ctx, func() { _ = t.rollback() })
	return t, nil
}

func (t *sqlTx) Commit(ctx context.Context) error {
	err := t.tx.Commit()
	if err == nil {
		return nil
	}
	if _, ok := sqliteCode(err); ok {
		// SQLite keeps a transaction open when its commit fails, and not every driver ends it.
		_, _ = t.conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
	}
	rollbackErr := t.rollback()
	if !errors.Is(rollbackErr, sql.ErrTxDone) { // The context ended first, and its rollback won.
		return errNotCommitted
	}
	return err
}

func (t *sqlTx) Rollback(context.Context) error {
	defer func() { _ = t.conn.Close() }()
	t.stopWatch()
	return t.rollback()
}
