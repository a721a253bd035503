//go:build unix

package recipes

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

func TestSIGTERMFinishesTheRequestInFlightAndEndsTheBackoff(t *testing.T) {
	backend, _ := serve(t, func(_ int64, w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "stock") })
	client, err := newClient()
	require.NoError(t, err)
	waiting := make(chan struct{})
	handler, err := protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-waiting
		assert.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
		<-pipeline.From(r.Context()).Draining()
		got, err := send(r.Context(), client.Transport, http.MethodGet, backend.URL, nil)
		assert.NoError(t, err)
		_, _ = io.WriteString(w, got.body)
	}))
	require.NoError(t, err)
	errBusy := errors.New("busy")
	l, ended := listen(t), make(chan error)
	go func() {
		ended <- runUntilSignal(l, handler, func(ctx context.Context) error {
			return retry.Do(ctx, func(context.Context) error { return errBusy },
				retry.WithConstantDelay(time.Hour), retry.WithOnRetry(func(int, error, time.Duration) { close(waiting) }))
		})
	}()

	got, err := send(t.Context(), http.DefaultTransport, http.MethodGet, "http://"+l.Addr().String(), nil)
	require.NoError(t, err)
	assert.Equal(t, answer{http.StatusOK, "stock"}, got)
	err = <-ended
	require.ErrorIs(t, err, outcome.ErrDrained)
	require.ErrorIs(t, err, errBusy)
}

func TestAListenerThatFailsDrainsTheWork(t *testing.T) {
	l := listen(t)
	require.NoError(t, l.Close())
	err := runUntilSignal(l, http.NotFoundHandler(), func(ctx context.Context) error { <-pipeline.From(ctx).Draining(); return nil })
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestSIGTERMStopsABatchOfTransfersAndAccountsForEach(t *testing.T) {
	const items, signalAt = 2000, 5
	script := &scriptedDB{execErrs: []error{errConflict}, commitErrs: []error{nil, io.EOF}}
	db := sql.OpenDB(script)
	db.SetMaxOpenConns(1)
	var (
		done     atomic.Int64
		failures []batch.Failure[int]
	)
	err := runUntilSignal(listen(t), http.NotFoundHandler(), func(ctx context.Context) (err error) {
		failures, err = runBatch(ctx, slices.Values(make([]int, items)), func(ctx context.Context, id int) error {
			if err := transfer(ctx, db, id, 0, 1); err != nil {
				return err
			}
			if done.Add(1) == signalAt {
				defer func() { <-pipeline.From(ctx).Draining() }()
				return syscall.Kill(os.Getpid(), syscall.SIGTERM)
			}
			return nil
		})
		return err
	})
	require.ErrorIs(t, err, outcome.ErrDrained)
	require.NoError(t, db.Close())

	unknown := 0
	for _, f := range failures {
		if errors.Is(f.Err, outcome.ErrUnknown) {
			unknown++
		} else {
			require.ErrorIs(t, f.Err, outcome.ErrDrained)
		}
	}
	assert.Equal(t, 1, unknown)
	assert.EqualValues(t, items, done.Load()+int64(len(failures)))
	assert.EqualValues(t, done.Load()+1, strings.Count(strings.Join(script.log, " "), "commit"), "the commit with no answer is not sent again")
}
