package recipes

import (
	"context"
	"database/sql"
	"errors"

	"github.com/holdfast/holdfast/strategy/retry"
)

// transact runs work in a transaction, and again in a new one after a conflict.
func transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	return retry.Do(ctx, func(ctx context.Context) error {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := work(tx); err != nil {
			return err
		}
		return tx.Commit()
	}, retry.WithRetryIf(func(err error) bool {
		var e interface{ SQLState() string }
		return errors.As(err, &e) && e.SQLState() == "40001" // serialization failure
	}))
}
