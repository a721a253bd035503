package recipes

import (
	"context"
	"database/sql"

	"github.com/holdfast/holdfast/adapter/resilientsql"
)

// transfer moves money in one transaction, and again in a new one after a conflict or a restart.
func transfer(ctx context.Context, db *sql.DB, from, to, amount int) error {
	serializable := &sql.TxOptions{Isolation: sql.LevelSerializable}
	return resilientsql.Transact(ctx, db, serializable, func(ctx context.Context, tx *sql.Tx) error {
		const add = "UPDATE accounts SET balance = balance + $1 WHERE id = $2"
		if _, err := tx.ExecContext(ctx, add, -amount, from); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, add, amount, to)
		return err
	})
}
