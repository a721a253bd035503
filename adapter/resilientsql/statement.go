package resilientsql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/pipeline"
)

var errNotLent = errors.New("resilientsql: lend returned without calling use")

// Read calls query, and again after a conflict or a lost connection. It serves any driver or pool.
// Query must change nothing, or be safe to repeat.
//
// Only the error that query returns is judged. It may return rows, which the caller then reads and
// closes, but to have a failure among them retried it must read them itself.
//
// In the work of a transaction, Read calls query once: its failure may have ended the transaction,
// which is then run again as a whole.
func Read[T any](ctx context.Context, query func(context.Context) (T, error), opts ...Option) (T, error) {
	c, err := configure(ctx, "Read", opts, argument{"query", query})
	if err != nil {
		var zero T
		return zero, err
	}
	c.once = inWork(ctx)
	return run(ctx, c, func(ctx context.Context) (T, class, error) {
		value, err := query(ctx)
		return value, classOf(err), err
	})
}

// Write calls exec, which sends one statement that commits by itself. For more, use [Transact].
//
// It calls exec again only after a conflict. If the answer is lost, the error matches
// outcome.ErrUnknown. Unless the database has refused the statement, no strategy repeats an
// operation that ctx belongs to.
//
// Exec must use the connection that it is given, which has just answered a ping. On a [sql.DB],
// database/sql itself sends a statement again when lib/pq loses the answer.
func Write(ctx context.Context, db *sql.DB, exec func(context.Context, *sql.Conn) error, opts ...Option) error {
	c, err := configure(ctx, "Write", opts, argument{"db", db}, argument{"exec", exec})
	if err != nil {
		return err
	}
	lend := func(ctx context.Context, use func(*sql.Conn) error) error {
		conn, err := connect(ctx, db, func(conn *sql.Conn) error { return conn.PingContext(ctx) })
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		return use(conn)
	}
	return runAction(pipeline.WithWrite(ctx), c, write[*sql.Conn]{lend, exec}.try)
}

// WriteOn is [Write] for another pool. Lend takes a connection, calls use with it once, and gives it
// back, as the AcquireFunc method of a pgxpool.Pool does.
func WriteOn[C any](ctx context.Context, lend func(ctx context.Context, use func(C) error) error, exec func(context.Context, C) error, opts ...Option) error {
	c, err := configure(ctx, "WriteOn", opts, argument{"lend", lend}, argument{"exec", exec})
	if err != nil {
		return err
	}
	return runAction(pipeline.WithWrite(ctx), c, write[C]{lend, exec}.try)
}

type write[C any] struct {
	lend func(context.Context, func(C) error) error
	exec func(context.Context, C) error
}

// try sends the statement at most once.
func (w write[C]) try(ctx context.Context) (class, error) {
	var (
		sent bool
		err  error
	)
	lendErr := w.lend(ctx, func(conn C) error {
		execCtx, cancel := context.WithCancel(ctx)
		defer cancel() // Rows that exec has left open would hold the connection for ever.
		sent, err = sendOnce(ctx, func() error { return w.exec(execCtx, conn) })
		return err
	})
	switch c := classOf(err); {
	case !sent:
		return classOfConnecting(lendErr), cmp.Or(lendErr, errNotLent)
	case c == unavailable, c == failed, errors.Is(err, context.Canceled):
		return failed, protocol.Unknown(err)
	default:
		return c, err
	}
}
