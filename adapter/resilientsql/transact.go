package resilientsql

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
)

// rollbackTimeout bounds a rollback, which must run even when the caller's context is done. A driver
// that gives up closes the connection, and the server then rolls back.
const rollbackTimeout = time.Second

var (
	errEndedByWork = errors.New("resilientsql: work must not commit or roll back its transaction")
	errNilTx       = errors.New("resilientsql: begin returned a nil transaction")
)

// Transact runs work in a transaction, and commits it if work returns nil. Otherwise it rolls back,
// also on a panic. TxOptions may be nil.
//
// After a conflict, or a connection that was lost before the commit was sent, it runs work again in a
// new transaction. So work must do nothing outside tx that cannot be repeated, must return the error
// of every statement, and must not end tx itself. Any other error is returned after one try.
//
// A commit with no answer gives an error that matches outcome.ErrUnknown. After that, as after a
// commit that succeeded, no strategy repeats an operation that ctx belongs to. A ReadOnly
// transaction is exempt from both.
func Transact(ctx context.Context, db *sql.DB, txOptions *sql.TxOptions, work func(context.Context, *sql.Tx) error, opts ...Option) error {
	c, err := configure(ctx, "Transact", opts, argument{"db", db}, argument{"work", work})
	if err != nil {
		return err
	}
	return runAction(ctx, c, transaction[*sqlTx]{
		begin:    func(ctx context.Context) (*sqlTx, error) { return beginSQL(ctx, db, txOptions) },
		work:     func(ctx context.Context, t *sqlTx) error { return work(ctx, t.tx) },
		readOnly: txOptions != nil && txOptions.ReadOnly,
	}.try)
}

// Tx is a transaction for [TransactOn], such as a pgx.Tx.
type Tx interface {
	// Commit makes the transaction take effect.
	Commit(context.Context) error
	// Rollback undoes the transaction, and fails if its connection is lost. It is also called after
	// Commit. Once the transaction has ended, both return [sql.ErrTxDone] or pgx.ErrTxClosed.
	Rollback(context.Context) error
}

// TransactOn is [Transact] for the transactions that begin starts, as the Begin method of a
// pgxpool.Pool does. It takes each of them for a write. In the work of another transaction it makes
// one attempt, since begin may start a savepoint.
func TransactOn[T Tx](ctx context.Context, begin func(context.Context) (T, error), work func(context.Context, T) error, opts ...Option) error {
	c, err := configure(ctx, "TransactOn", opts, argument{"begin", begin}, argument{"work", work})
	if err != nil {
		return err
	}
	c.once = inWork(ctx)
	return runAction(ctx, c, transaction[T]{begin: begin, work: work}.try)
}

type transaction[T Tx] struct {
	begin    func(context.Context) (T, error)
	work     func(context.Context, T) error
	readOnly bool
}

// try runs the transaction once.
func (t transaction[T]) try(ctx context.Context) (class, error) {
	tx, err := t.begin(ctx)
	switch {
	case err != nil:
		return classOfConnecting(err), err
	case check.IsNil(tx):
		return refused, errNilTx
	}
	rollback := sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		return tx.Rollback(ctx)
	})
	defer func() { _ = rollback() }()

	err = runWork(ctx, tx, t.work)
	if err != nil {
		return abandon(ctx, err, rollback)
	}
	if t.readOnly {
		err = tx.Commit(ctx)
		return classOf(err), err
	}
	sent, err := sendOnce(ctx, func() error { return tx.Commit(ctx) })
	switch c := classOf(err); {
	case !sent:
		return abandon(ctx, err, rollback)
	case err == nil, c.hadNoEffect():
		return c, err
	case isTxDone(err):
		return unrelated, protocol.Unknown(errEndedByWork)
	}
	return failed, protocol.Unknown(err)
}

// abandon rolls back a transaction that err keeps from being committed, and judges err.
func abandon(ctx context.Context, err error, rollback func() error) (class, error) {
	rollbackErr := rollback()
	c := classOf(err)
	switch {
	case isTxDone(rollbackErr): // The work may have committed.
		pipeline.LimitRepeats(ctx, pipeline.RepeatNever, reasonSent)
		return unrelated, protocol.Unknown(cause.Pair("%v: %v", errEndedByWork, err))
	case rollbackErr == nil && c == unavailable: // The database's connection is fine, so the error is about another.
		return unrelated, err
	case errors.Is(err, context.DeadlineExceeded): // A driver drops the connection to end a statement that is late.
		return failed, err
	case c == failed && classOf(rollbackErr) == unavailable && !cause.IsTimeout(rollbackErr):
		return unavailable, err // A server that shuts down may first interrupt its statements.
	}
	return c, err
}
