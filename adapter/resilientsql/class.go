package resilientsql

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
)

// class is what an error says about the database.
type class int

const (
	// unrelated says nothing: it is nil, or the caller's own.
	unrelated class = iota
	// conflict is a statement that was undone because of another transaction.
	conflict
	// refused is a statement that was undone, and would be again.
	refused
	// unavailable is a connection that was lost or could not be made.
	unavailable
	// failed is any other trouble of the database, such as a full disk.
	failed
)

// hadNoEffect reports whether the database has said that it did not apply the statement.
func (c class) hadNoEffect() bool { return c == conflict || c == refused }

// These drivers' errors have no type or code, so their text is all that can be known without an import.
const (
	mysqlInvalidConn    = "invalid connection"
	pgxConnClosed       = "conn closed"
	pgxTxClosed         = "tx is closed"
	pgxCommitRolledBack = "commit unexpectedly resulted in rollback"
	pqCommitRolledBack  = "pq: could not complete operation in a failed transaction"
)

// classOf judges an error of a driver. A server's code says more than the network errors beside it.
func classOf(err error) class {
	if errors.Is(err, outcome.ErrUnknown) {
		return failed
	}
	tree := flatten(err)
	for _, e := range tree {
		if c := classOfCode(e); c != unrelated {
			return c
		}
	}
	switch {
	case hasText(tree, pgxCommitRolledBack, pqCommitRolledBack), errors.Is(err, errNotCommitted):
		return refused
	case hasText(tree, mysqlInvalidConn, pgxConnClosed), slices.ContainsFunc(tree, isConnectionError):
		return unavailable
	}
	return unrelated
}

// classOfConnecting is classOf for an error that came before the caller's function ran. One that
// says nothing of the database is a mistake, such as a closed pool or an unsupported isolation level.
func classOfConnecting(err error) class {
	if c := classOf(err); c != unrelated {
		return c
	}
	return refused
}

//nolint:errorlint // The question is about err alone.
func isConnectionError(err error) bool {
	switch err.(type) {
	case *net.OpError, *net.DNSError:
		return true
	}
	return err == driver.ErrBadConn || err == sql.ErrConnDone || err == io.EOF || err == io.ErrUnexpectedEOF || cause.IsOwnTimeout(err)
}

// isTxDone reports whether err says that a transaction had been committed or rolled back already.
func isTxDone(err error) bool {
	return errors.Is(err, sql.ErrTxDone) || hasText(flatten(err), pgxTxClosed)
}

func hasText(errs []error, texts ...string) bool {
	return slices.ContainsFunc(errs, func(err error) bool { return slices.Contains(texts, err.Error()) })
}

// flatten returns err and all that it wraps, outermost first.
func flatten(err error) []error {
	if check.IsNil(err) {
		return nil
	}
	tree := []error{err}
	for _, inner := range cause.Inside(err) {
		tree = append(tree, flatten(inner)...)
	}
	return tree
}
