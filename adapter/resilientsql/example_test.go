package resilientsql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/outcome"
)

func ExampleTransact() {
	// This stands in for a database. Its first commit conflicts, and the answer to its third is lost.
	db := sql.OpenDB(&fake{script: script{"commit": {errConflict, nil, io.ErrUnexpectedEOF}}})
	defer func() { _ = db.Close() }()

	for range 2 {
		err := resilientsql.Transact(context.Background(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			fmt.Println("working")
			_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance - 10 WHERE id = 1")
			return err
		})
		switch {
		case errors.Is(err, outcome.ErrUnknown):
			fmt.Println("may have committed")
		case err != nil:
			fmt.Println("rolled back:", err)
		default:
			fmt.Println("committed")
		}
	}
	// Output:
	// working
	// working
	// committed
	// working
	// may have committed
}
