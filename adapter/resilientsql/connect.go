package resilientsql

import (
	"context"
	"database/sql"
)

// connect takes a connection from db on which first succeeds. After a restart the pool may be full of
// dead ones, so it skips as many as were idle. The caller closes the connection.
func connect(ctx context.Context, db *sql.DB, first func(*sql.Conn) error) (*sql.Conn, error) {
	for idle := db.Stats().Idle; ; idle-- {
		conn, err := db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		err = first(conn)
		if err == nil {
			return conn, nil
		}
		_ = conn.Close()
		if idle == 0 || ctx.Err() != nil || classOf(err) != unavailable {
			return nil, err
		}
	}
}
