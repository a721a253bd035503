package recipes

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
)

func TestReconnectsUntilCancelled(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	connected, done := make(chan struct{}), make(chan error, 1)
	go func() {
		done <- stayConnected(ctx, listener.Addr().String(), func(conn net.Conn) error {
			connected <- struct{}{}
			_, err := conn.Read(make([]byte, 1))
			return err
		})
	}()
	for i := range 3 {
		conn, err := listener.Accept()
		require.NoError(t, err)
		<-connected
		if i == 2 {
			cancel() // The client is blocked in Read, on a healthy connection.
			require.ErrorIs(t, <-done, context.Canceled)
		}
		require.NoError(t, conn.Close())
	}
}

func TestReconnectDelaysStartAfreshAfterAHealthyMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delays []time.Duration
		ended := time.Now()
		require.NoError(t, pipeline.Run(t.Context(), redial, func(context.Context) error {
			delays = append(delays, time.Since(ended))
			switch len(delays) {
			case 20:
				time.Sleep(time.Minute)
			case 21:
				return nil
			}
			ended = time.Now()
			return io.EOF
		}))
		assert.InDelta(t, 25, delays[19].Seconds(), 5)
		assert.Less(t, delays[20], time.Second)
	})
}
