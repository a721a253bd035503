// Package resilientsql repeats transactions and statements when that is safe and may help. It knows
// the errors of PostgreSQL, MySQL, MariaDB and SQLite, and imports no driver.
//
// [Transact] runs a transaction, [Write] one statement that commits by itself, and [Read] a query.
// [TransactOn] and [WriteOn] do the same without database/sql, as on pgx's own pool.
//
// Each tries again for up to a minute after a conflict, such as a serialization failure, a deadlock
// or a busy database, and while the database cannot be reached. A commit or a write with no answer
// gives an error that matches [outcome.ErrUnknown]. Unless the database has refused it, no retry,
// hedge or waiter around the call runs its operation again.
//
// Errors keep their causes, so test them with [errors.Is] and [errors.As]. Only the database's own
// trouble counts against a circuit; a conflict, a missing row or a violated constraint does not.
// A network error in a transaction is taken for the caller's own if the rollback succeeds.
package resilientsql
