package resilientgrpc_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
)

// resetter resets its connections, once, after keep bytes of the first HEADERS
// frame that the server writes.
type resetter struct {
	net.Listener
	keep func(frame int) int
	done atomic.Bool
}

func (r *resetter) Accept() (net.Conn, error) {
	c, err := r.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &resettingConn{c, r}, nil
}

type resettingConn struct {
	net.Conn
	r *resetter
}

func (c *resettingConn) Write(p []byte) (int, error) {
	const frameHeader, headersType = 9, 1
	for at := 0; at+frameHeader <= len(p); {
		size := frameHeader + int(p[at])<<16 + int(p[at+1])<<8 + int(p[at+2])
		if p[at+3] == headersType && !c.r.done.Swap(true) {
			n, _ := c.Conn.Write(p[:at+c.r.keep(size)])
			return n, errors.Join(net.ErrClosed, c.Conn.(*net.TCPConn).SetLinger(0), c.Close())
		}
		at += size
	}
	return c.Conn.Write(p)
}

func TestResetConnectionRepeatsOnlyAnIdempotentCall(t *testing.T) {
	for name, keep := range map[string]func(int) int{
		"before the headers": func(int) int { return 0 },
		"during the headers": func(n int) int { return n - 1 },
		"after the headers":  func(n int) int { return n },
	} {
		start := func(t *testing.T, idempotent func(string) bool) (*service, pb.TestServiceClient) {
			l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			require.NoError(t, err)
			s := &service{
				unary:  func(context.Context, int32) (*response, error) { return &response{Username: "ann"}, nil },
				stream: func(ss sender, _ int32) error { return send(ss, 2, 0) },
			}
			serve(t, &resetter{Listener: l, keep: keep}, s)
			return s, dial(t, l.Addr().String(), resilientgrpc.Options{Idempotent: idempotent})
		}
		t.Run("unary "+name, func(t *testing.T) {
			s, c := start(t, always)
			reply, err := c.UnaryCall(t.Context(), &request{})
			require.NoError(t, err)
			assert.Equal(t, "ann", reply.GetUsername())
			assert.Equal(t, 2, s.count())
		})
		for shape, call := range shapes {
			t.Run(shape+" write "+name, func(t *testing.T) {
				s, c := start(t, nil)
				assert.Equal(t, codes.Unavailable, status.Code(call(t.Context(), c)))
				assert.Equal(t, 1, s.count())
			})
		}
		t.Run("stream "+name, func(t *testing.T) {
			s, c := start(t, always)
			body, err := download(t.Context(), c)
			require.NoError(t, err)
			assert.Equal(t, "xx", body)
			assert.Equal(t, 2, s.count())
		})
	}
}
