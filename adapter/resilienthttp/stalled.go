package resilienthttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/keyed"
)

// connWatch finds the HTTP/2 connections that have stopped answering. net/http closes an HTTP/1
// connection when its request times out, but sends the next request down the same HTTP/2 one.
//
// A caller's own deadline counts as such a timeout after a second. While a connection is retired,
// a tracing base transport sees a few cancelled round trips that never reach the wire.
type connWatch struct {
	mu      sync.Mutex
	inUse   map[net.Conn]connUse   // only while a request waits on the connection
	stalled map[string]stalledConn // by host, for at most keyed.DefaultMax hosts
	count   atomic.Int32           // of stalled, to be read without the lock
}

// stalledConn is a silent connection, and how many requests have failed to retire it.
type stalledConn struct {
	conn   net.Conn
	misses int
}

type connUse struct{ waiting, answers int }

// connWait is one request's wait for its response headers. The zero value waits on nothing.
type connWait struct {
	conn    net.Conn
	answers int // that the connection had given before
	since   time.Time
}

func (w *connWatch) join(conn net.Conn) connWait {
	switch conn.(type) {
	case *tls.Conn, *net.TCPConn:
	default:
		return connWait{} // Another type may not be usable as a key.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inUse == nil {
		w.inUse = make(map[net.Conn]connUse)
	}
	use := w.inUse[conn]
	use.waiting++
	w.inUse[conn] = use
	return connWait{conn: conn, answers: use.answers, since: time.Now()}
}

// leave ends a wait, and reports whether the connection answered no request during it.
func (w *connWatch) leave(wait connWait, answered bool) (silent bool) {
	if wait.conn == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	use := w.inUse[wait.conn]
	if answered {
		use.answers++
	}
	if use.waiting--; use.waiting == 0 {
		delete(w.inUse, wait.conn)
	} else {
		w.inUse[wait.conn] = use
	}
	return use.answers == wait.answers
}

// markStalled has the next request to host retire a connection, if other requests would share it.
func (w *connWatch) markStalled(host string, s stalledConn) {
	if !staysOpen(s.conn) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled == nil || len(w.stalled) >= keyed.DefaultMax {
		w.stalled = make(map[string]stalledConn) // A connection that is forgotten is found at its next timeout.
	}
	if old := w.stalled[host]; old.conn != s.conn || old.misses < s.misses {
		w.stalled[host] = s
	}
	w.count.Store(int32(len(w.stalled)))
}

// takeStalled returns the connection that markStalled was given for host, once, if any.
func (w *connWatch) takeStalled(host string) stalledConn {
	if w.count.Load() == 0 {
		return stalledConn{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.stalled[host]
	delete(w.stalled, host)
	w.count.Store(int32(len(w.stalled)))
	return s
}

// staysOpen reports whether conn has outlived a request that timed out, as only HTTP/2 lets it.
func staysOpen(conn net.Conn) bool {
	switch c := conn.(type) {
	case *tls.Conn:
		return c.ConnectionState().NegotiatedProtocol == "h2"
	case *net.TCPConn:
		raw, err := c.SyscallConn()
		return err == nil && raw.Control(func(uintptr) {}) == nil
	}
	return false
}

// abort closes conn without the farewell of TLS, which would wait for a peer that does not read.
func abort(conn net.Conn) {
	if c, ok := conn.(*tls.Conn); ok {
		conn = c.NetConn()
	}
	_ = conn.Close() // Its requests get the error.
}

// maxRetireTries makes it very unlikely that all fail, since each has an even chance.
const maxRetireTries = 20

// sendPast sends req, and has the base transport start no more requests on stalled. Those that
// are under way go on, which closing the connection would not let them.
//
// The only way to ask for that is a request with Close set, and waiting for its answer would cost
// one more timeout. So a request that may be repeated is called off as it gets that connection,
// before anything is written, and starts again.
func (c *call) sendPast(stalled net.Conn, req *http.Request, trace *sendTrace) (*http.Response, error) {
	req.Close = true
	for try := 0; c.guard == nil && try < maxRetireTries; try++ {
		ctx, cancel := context.WithCancelCause(req.Context())
		resp, err := c.roundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(info httptrace.GotConnInfo) {
				if info.Conn == stalled {
					cancel(errStalled)
				}
			},
		})), trace)
		if !errors.Is(context.Cause(ctx), errStalled) {
			return resp, err // The context of req ends ctx.
		}
		if err == nil {
			closeBody(resp.Body)
		}
		runtime.Gosched() // The connection takes the request on a goroutine of its own.
	}
	return c.roundTrip(req, trace)
}

var errStalled = errors.New("resilienthttp: the connection has stopped answering")
