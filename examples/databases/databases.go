// Package databases has the code of docs/guides/databases.md. Its tests run package resilientsql on real
// PostgreSQL, MariaDB and SQLite.
package databases

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
)

func withdraw(ctx context.Context, db *sql.DB, id, amount int) error {
	return resilientsql.Transact(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance - $1 WHERE id = $2", amount, id)
		return err
	})
}

func withdrawOnPool(ctx context.Context, pool *pgxpool.Pool, id, amount int) error {
	return resilientsql.TransactOn(ctx, pool.Begin, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "UPDATE accounts SET balance = balance - $1 WHERE id = $2", amount, id)
		return err
	})
}

func pipelineFromFile(r *registry.Registry) (*pipeline.Pipeline[any], error) {
	return registry.Get(r, "database", registry.Handling[any]{})
}

func balanceOf(ctx context.Context, db *sql.DB, p *pipeline.Pipeline[any], id int) (int, error) {
	return resilientsql.Read(ctx, func(ctx context.Context) (balance int, err error) {
		err = db.QueryRowContext(ctx, "SELECT balance FROM accounts WHERE id = $1", id).Scan(&balance)
		return balance, err
	}, resilientsql.WithPipeline(p))
}
