//go:build linux

package databases

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	workers   = 16
	transfers = 800
)

// transfer reads both balances before it writes them, so any two that overlap conflict. Those in
// opposite directions can also deadlock.
func transfer(ctx context.Context, s session, from int) error {
	for _, move := range [][2]int{{from, -1}, {1 - from, 1}} {
		balance, err := s.number(ctx, fmt.Sprint("SELECT balance FROM accounts WHERE id = ", move[0]))
		if err != nil {
			return err
		}
		if err := s.exec(ctx, fmt.Sprintf("UPDATE accounts SET balance = %d WHERE id = %d", balance+move[1], move[0])); err != nil {
			return err
		}
	}
	return s.exec(ctx, addEntry)
}

func TestNoContendedTransferIsLost(t *testing.T) {
	backends := all
	if testing.Short() {
		backends = []backend{onPostgres[0], onMariaDB[0], onSQLite[1]} // One driver of each database.
	}
	each(t, backends, contend)
}

// The tests' server looks for deadlocks sooner than PostgreSQL does by default.
func TestNoTransferIsLostWhenDeadlocksTakeASecond(t *testing.T) {
	if testing.Short() {
		t.Skip("waits a second for each deadlock")
	}
	each(t, onPostgres[:1], func(t *testing.T, f fixture) {
		contend(t, fixture{f.backend, f.open(t, f.dsn(t)+"&deadlock_timeout=1s")})
	})
}

func contend(t *testing.T, f fixture) {
	var (
		wg    sync.WaitGroup
		tries atomic.Int64
	)
	for worker := range workers {
		wg.Go(func() {
			for range transfers / workers {
				assert.NoError(t, f.transact(t.Context(), func(ctx context.Context, s session) error {
					tries.Add(1)
					return transfer(ctx, s, min(worker%4, 1))
				}))
			}
		})
	}
	wg.Wait()
	t.Log(tries.Load(), "tries")
	assert.Equal(t, transfers, f.entries(t))
	assert.Equal(t, 1000+transfers/2, f.get(t, "SELECT balance FROM accounts WHERE id = 0"))
	assert.Equal(t, 1000-transfers/2, f.get(t, "SELECT balance FROM accounts WHERE id = 1"))
}

// interleave runs two transactions, each of which makes its first step before either makes its second.
// It returns the number of tries.
func interleave(t *testing.T, f fixture, steps func(side int) [2]string) int {
	var (
		wg, halfway sync.WaitGroup
		tries       atomic.Int64
	)
	halfway.Add(2)
	for side := range 2 {
		meet := sync.OnceFunc(func() { halfway.Done(); halfway.Wait() })
		wg.Go(func() {
			assert.NoError(t, f.transact(t.Context(), func(ctx context.Context, s session) error {
				tries.Add(1)
				err := s.exec(ctx, steps(side)[0])
				meet()
				if err != nil {
					return err
				}
				return s.exec(ctx, steps(side)[1])
			}))
		})
	}
	wg.Wait()
	return int(tries.Load())
}

func deposit(id int) string {
	return fmt.Sprint("UPDATE accounts SET balance = balance + 1 WHERE id = ", id)
}

func TestADeadlockIsRetried(t *testing.T) {
	each(t, onServers, func(t *testing.T, f fixture) {
		assert.Greater(t, interleave(t, f, func(side int) [2]string { return [2]string{deposit(side), deposit(1 - side)} }), 2)
		assert.Equal(t, 2004, f.get(t, "SELECT SUM(balance) FROM accounts"))
	})
}

func TestASerializationFailureAtTheCommitIsRetried(t *testing.T) {
	each(t, onPostgres, func(t *testing.T, f fixture) {
		// Each reads what the other writes, and the inner one commits first.
		const read = "SELECT SUM(balance) FROM accounts"
		tries := 0
		require.NoError(t, f.transact(t.Context(), counted(&tries, func(_ context.Context, s session) error {
			s.run(t, read, deposit(0))
			if tries > 1 {
				return nil
			}
			return f.transact(t.Context(), func(_ context.Context, s session) error { s.run(t, read, deposit(1)); return nil })
		})))
		assert.Equal(t, 2, tries)
		assert.Equal(t, 1, f.entries(t))
	})
}

func TestALockWaitTimeoutIsRetriedFromTheStart(t *testing.T) {
	each(t, onMariaDB, func(t *testing.T, f fixture) {
		holder, err := f.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		sqlSession(holder).run(t, deposit(0))
		tries := 0
		require.NoError(t, f.transact(t.Context(), counted(&tries, func(ctx context.Context, s session) error {
			if tries == 2 {
				require.NoError(t, holder.Rollback())
			}
			return s.exec(ctx, deposit(0))
		})))
		assert.Equal(t, 2, tries)
		assert.Equal(t, 1, f.entries(t), "the server undoes only the statement that waited")
	})
}

func TestABusyCommitIsRetried(t *testing.T) {
	each(t, onSQLite, func(t *testing.T, f fixture) {
		reader, err := f.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		sqlSession(reader).entries(t) // Its lock keeps any other from committing.
		tries := 0
		require.NoError(t, f.transact(t.Context(), counted(&tries, func(context.Context, session) error {
			if tries == 2 {
				return reader.Rollback()
			}
			return nil
		})))
		assert.Equal(t, 2, tries)
		assert.Equal(t, 1, f.entries(t))
	})
}

func TestAStaleSnapshotIsRetried(t *testing.T) {
	each(t, onSQLite, func(t *testing.T, f fixture) {
		f.run(t, "PRAGMA journal_mode = WAL")
		tries := 0
		require.NoError(t, f.transact(t.Context(), func(ctx context.Context, s session) error {
			tries++
			if s.entries(t) == 0 {
				f.run(t, addEntry)
			}
			return s.exec(ctx, addEntry)
		}))
		assert.Equal(t, 2, tries)
		assert.Equal(t, 2, f.entries(t))
	})
}

func TestALockedTableIsRetried(t *testing.T) {
	each(t, onSQLite[1:], func(t *testing.T, f fixture) { // modernc waits for the lock by itself.
		shared := f.open(t, f.dsn(t)+"&cache=shared")
		shared.run(t, "CREATE TABLE ledger (id INT)")
		holder, err := shared.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		sqlSession(holder).run(t, addEntry)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		tries := 0
		require.NoError(t, shared.transact(ctx, func(ctx context.Context, s session) error {
			tries++
			if tries == 2 {
				require.NoError(t, holder.Rollback())
			}
			return s.exec(ctx, addEntry)
		}))
		assert.Equal(t, 2, tries)
	})
}
