//go:build linux

package databases

import (
	"context"
	"database/sql"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/holdfast/holdfast/adapter/resilientsql"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/standard"
)

// backend is a driver and its database.
type backend struct {
	name, driver string  // pgx's own pool has no driver
	server       *server // nil for SQLite
	params       string  // of SQLite's file
}

var (
	onPostgres = []backend{{name: "pgx", driver: "pgx", server: postgres}, {name: "pgxpool", server: postgres}, {name: "pq", driver: "postgres", server: postgres}}
	onMariaDB  = []backend{{name: "mariadb", driver: "mysql", server: mariadb}}
	onSQLite   = []backend{
		{name: "modernc", driver: "sqlite", params: "_pragma=foreign_keys(1)&_pragma=synchronous(0)&_pragma=busy_timeout(0)"},
		{name: "mattn", driver: "sqlite3", params: "_foreign_keys=1&_synchronous=0&_busy_timeout=0"},
	}
	onServers = slices.Concat(onPostgres, onMariaDB)
	all       = slices.Concat(onServers, onSQLite)
)

// session runs statements, in a transaction or outside one.
type session struct {
	exec   func(ctx context.Context, query string) error
	number func(ctx context.Context, query string) (int, error)
}

type work func(context.Context, session) error

// client hides whether a test runs on database/sql or on pgx's pool. Its transactions are serializable.
type client struct {
	session
	transact func(context.Context, work, ...resilientsql.Option) error
	write    func(ctx context.Context, query string, opts ...resilientsql.Option) error
	db       *sql.DB       // nil for pgx's pool
	pool     *pgxpool.Pool // nil for database/sql
}

// fixture is a client with fresh tables. Ledger has no key, so a repeated write shows as a second row.
type fixture struct {
	backend
	client
}

func each(t *testing.T, backends []backend, test func(*testing.T, fixture)) {
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) {
			f := fixture{b, b.open(t, b.dsn(t))}
			f.run(t, "DROP TABLE IF EXISTS accounts", "DROP TABLE IF EXISTS ledger",
				"CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL CHECK (balance >= 0))",
				"CREATE TABLE ledger (id INT)", "INSERT INTO accounts VALUES (0, 1000), (1, 1000)")
			test(t, f)
		})
	}
}

func (b backend) dsn(t *testing.T) string {
	if b.server != nil {
		b.server.need(t)
		return b.server.dsn(b.server.addr(), password, b.server.database)
	}
	if b.driver == "sqlite3" && !builtWithCgo() {
		t.Skip("the driver needs cgo")
	}
	return "file:" + filepath.Join(t.TempDir(), "db") + "?" + b.params
}

// proxied returns another client of the same server, behind a proxy.
func (b backend) proxied(t *testing.T) (client, *proxy) {
	p := startProxy(t, b.server.addr())
	return b.open(t, b.server.dsn(p.addr, password, b.server.database)), p
}

func (b backend) open(t *testing.T, dsn string) client {
	if b.driver == "" {
		return openPool(t, dsn)
	}
	db, err := sql.Open(b.driver, dsn)
	require.NoError(t, err)
	db.SetMaxIdleConns(workers)
	t.Cleanup(func() {
		assert.Zero(t, db.Stats().InUse, "connections in use")
		assert.NoError(t, db.Close())
	})
	return client{
		db: db, session: sqlSession(db),
		transact: func(ctx context.Context, w work, opts ...resilientsql.Option) error {
			return resilientsql.Transact(ctx, db, &sql.TxOptions{Isolation: sql.LevelSerializable},
				func(ctx context.Context, tx *sql.Tx) error { return w(ctx, sqlSession(tx)) }, opts...)
		},
		write: func(ctx context.Context, query string, opts ...resilientsql.Option) error {
			return resilientsql.Write(ctx, db, func(ctx context.Context, c *sql.Conn) error { return sqlSession(c).exec(ctx, query) }, opts...)
		},
	}
}

func openPool(t *testing.T, dsn string) client {
	pool, err := pgxpool.New(t.Context(), dsn+"&pool_max_conns=16")
	require.NoError(t, err)
	t.Cleanup(pool.Close) // This hangs if a connection is still in use.
	begin := func(ctx context.Context) (pgx.Tx, error) {
		return pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
	}
	return client{
		pool: pool, session: pgxSession(pool),
		transact: func(ctx context.Context, w work, opts ...resilientsql.Option) error {
			return resilientsql.TransactOn(ctx, begin, func(ctx context.Context, tx pgx.Tx) error { return w(ctx, pgxSession(tx)) }, opts...)
		},
		write: func(ctx context.Context, query string, opts ...resilientsql.Option) error {
			return resilientsql.WriteOn(ctx, pool.AcquireFunc, func(ctx context.Context, c *pgxpool.Conn) error { return pgxSession(c).exec(ctx, query) }, opts...)
		},
	}
}

func sqlSession(q interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
},
) session {
	return session{
		exec: func(ctx context.Context, query string) error {
			_, err := q.ExecContext(ctx, query)
			return err
		},
		number: func(ctx context.Context, query string) (n int, err error) {
			err = q.QueryRowContext(ctx, query).Scan(&n)
			return n, err
		},
	}
}

func pgxSession(q interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	QueryRow(context.Context, string, ...any) pgx.Row
},
) session {
	return session{
		exec: func(ctx context.Context, query string) error {
			_, err := q.Exec(ctx, query)
			return err
		},
		number: func(ctx context.Context, query string) (n int, err error) {
			err = q.QueryRow(ctx, query).Scan(&n)
			return n, err
		},
	}
}

func (s session) run(t *testing.T, queries ...string) {
	t.Helper()
	for _, query := range queries {
		require.NoError(t, s.exec(t.Context(), query), query)
	}
}

func (s session) get(t *testing.T, query string) int {
	t.Helper()
	n, err := s.number(t.Context(), query)
	require.NoError(t, err, query)
	return n
}

func (s session) entries(t *testing.T) int { return s.get(t, "SELECT COUNT(*) FROM ledger") }

const addEntry = "INSERT INTO ledger VALUES (1)"

// counted returns work that adds an entry and then calls next, which may be nil, and counts its tries.
func counted(tries *int, next work) work {
	return func(ctx context.Context, s session) error {
		*tries++
		if err := s.exec(ctx, addEntry); err != nil || next == nil {
			return err
		}
		return next(ctx, s)
	}
}

func pipelineOf(strategies ...pipeline.Strategy[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, strategies...))
}

func standardStack() *pipeline.Pipeline[any] {
	return pipelineOf(standard.New(standard.Defaults[any]()))
}

func builtWithCgo() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"})
}
