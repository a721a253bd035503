package resilientsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

// state is an error as PostgreSQL's drivers have it.
type state string

func (e state) Error() string    { return "SQLSTATE " + string(e) }
func (e state) SQLState() string { return string(e) }

type mysqlError struct {
	Number   uint16
	SQLState [5]byte
}

func (e *mysqlError) Error() string { return fmt.Sprint("mysql ", e.Number) }

func mysql(number uint16, state string) error {
	e := &mysqlError{Number: number}
	copy(e.SQLState[:], state)
	return e
}

// sqliteMethod is an error as modernc has it, and sqliteField as mattn does.
type (
	sqliteMethod int
	sqliteField  struct{ Code int }
)

func (e sqliteMethod) Error() string { return fmt.Sprint("sqlite ", int(e)) }
func (e sqliteMethod) Code() int     { return int(e) }
func (e sqliteField) Error() string  { return fmt.Sprint("sqlite ", e.Code) }

const (
	errConflict  = state("40001")
	errDuplicate = state("23505")
)

var (
	errOwn  = errors.New("insufficient funds")
	errDial = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
)

// script lists, for each step, the errors of its first calls.
type script map[string][]error

// fake is a driver that logs its steps, and fails them as its script says.
type fake struct {
	delay map[string]time.Duration // of each call of a step, unless its context ends first

	mu     sync.Mutex
	script script
	always map[string]error // once the script has run out
	log    []string
}

func (f *fake) step(ctx context.Context, name string) (err error) {
	f.mu.Lock()
	if name != "connect" && name != "ping" {
		f.log = append(f.log, name)
	}
	err = f.always[name]
	if errs := f.script[name]; len(errs) > 0 {
		err, f.script[name] = errs[0], errs[1:]
	}
	f.mu.Unlock()
	if d := f.delay[name]; d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (f *fake) steps() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.log, " ")
}

func (f *fake) count(step string) int { return strings.Count(f.steps(), step) }

func (f *fake) Driver() driver.Driver { return nil }
func (f *fake) Connect(ctx context.Context) (driver.Conn, error) {
	return &fakeConn{fake: f}, f.step(ctx, "connect")
}

// fakeConn commits and rolls back with the context of its transaction, as pgx does.
type fakeConn struct {
	*fake
	ctx context.Context
}

func (c *fakeConn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (c *fakeConn) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (c *fakeConn) Close() error                        { return nil }
func (c *fakeConn) Ping(ctx context.Context) error      { return c.step(ctx, "ping") }
func (c *fakeConn) Commit() error                       { return c.step(c.ctx, "commit") }
func (c *fakeConn) Rollback() error                     { return c.step(c.ctx, "rollback") }

func (c *fakeConn) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	c.ctx = ctx
	return c, c.step(ctx, "begin")
}

func (c *fakeConn) ExecContext(ctx context.Context, query string, _ []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), c.step(ctx, query)
}

// withDB runs test in virtual time, and checks that it gives back every connection.
func withDB(t *testing.T, f *fake, test func(t *testing.T, db *sql.DB)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		db := sql.OpenDB(f)
		defer func() { assert.NoError(t, db.Close()) }()
		test(t, db)
		assert.Zero(t, db.Stats().InUse, "connections in use")
	})
}

func update(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "update")
	return err
}

func updateAlone(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "update")
	return err
}

func pipelineOf(strategies ...pipeline.Strategy[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, strategies...))
}

func standardStack() *pipeline.Pipeline[any] {
	return pipelineOf(standard.New(standard.Defaults[any]()))
}

// retryEverything repeats any outcome, even a success.
func retryEverything() pipeline.Strategy[any] {
	return retry.New(retry.Options[any]{MaxRetryAttempts: 3, ShouldHandle: func(predicate.Arguments[any]) bool { return true }})
}
