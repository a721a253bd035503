package resilienthttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/connwatch"
)

// step is how far a send has come.
type step uint8

const (
	stepUnknown   step = iota // The base transport has reported nothing.
	stepDial                  // It has asked for a connection.
	stepHandshake             // A TLS handshake has failed.
	stepConnected             // It has a connection for the request.
)

// sendTrace follows one send through what the base transport reports to net/http/httptrace.
// The hooks run on other goroutines, and may do so after the send has ended.
type sendTrace struct {
	hooks    httptrace.ClientTrace
	call     *call
	host     string // where the request goes, as HostKey writes it
	retiring connwatch.Stalled
	upload   *upload      // of the latest round trip, if it is watched
	conns    atomic.Int32 // that one round trip has been given

	mu        sync.Mutex
	step      step
	connected bool // at any time, since the base transport may itself try several connections
	ended     bool
	conn      net.Conn // the latest
	wait      connwatch.Wait
}

func (t *sendTrace) watch(ctx context.Context, c *call) context.Context {
	t.call, t.host = c, c.host
	t.hooks.GetConn = func(string) { t.reach(stepDial) }
	t.hooks.TLSHandshakeDone = func(_ tls.ConnectionState, err error) {
		if err != nil {
			t.reach(stepHandshake)
		}
	}
	t.hooks.GotConn = func(info httptrace.GotConnInfo) { t.gotConn(info.Conn) }
	return httptrace.WithClientTrace(ctx, &t.hooks)
}

func (t *sendTrace) reach(s step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A dial that lost the race to an idle connection says nothing of this send.
	if s == stepDial || t.step != stepConnected {
		t.step = s
	}
}

func (t *sendTrace) gotConn(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.step, t.connected, t.conn = stepConnected, true, conn
	t.conns.Add(1)
	if !t.ended {
		conns := t.call.transport.conns
		conns.Leave(t.wait, false)
		t.wait = conns.Join(conn)
	}
}

// localAddr returns this end of the connection as its server sees it, or "" if the base transport reported none.
func (t *sendTrace) localAddr() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn == nil || t.conn.LocalAddr() == nil {
		return ""
	}
	return t.conn.LocalAddr().String()
}

func (t *sendTrace) lastStep() step {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.step
}

// neverSent reports whether the base transport asked for a connection and got none. The error
// is no proof, since a transport may write to one connection and then fail to dial the next.
func (t *sendTrace) neverSent() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.step != stepUnknown && !t.connected
}

// reachedServer notes that the request was sent, whatever the base transport has reported.
func (t *sendTrace) reachedServer() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.step, t.connected = stepConnected, true
}

// end returns the wait on a connection, once.
func (t *sendTrace) end() (w connwatch.Wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w, t.wait, t.ended = t.wait, connwatch.Wait{}, true
	return w
}

func (t *sendTrace) answered()  { t.call.transport.conns.Leave(t.end(), true) }
func (t *sendTrace) leaveConn() { t.call.transport.conns.Leave(t.end(), false) }

// timedOut gives up a connection that was silent for the whole wait. A caller's short deadline
// is no evidence, and must not cost a new connection for each request.
func (t *sendTrace) timedOut() {
	w, conns := t.end(), t.call.transport.conns
	if silent := conns.Leave(w, false); !silent || t.call.Err() != nil && w.Watch.Elapsed() < time.Second {
		return
	}
	stalled := connwatch.Stalled{Conn: w.Conn}
	if w.Conn == t.retiring.Conn {
		stalled.Misses = t.retiring.Misses + 1
	}
	// A connection whose writes are blocked cannot even take the request that retires it. One miss
	// is normal for a request that must not be repeated, since that is not called off.
	if stalled.Misses > 1 || stalled.Misses == 1 && !t.call.sendsOnce() {
		connwatch.Abort(w.Conn)
	} else {
		conns.MarkStalled(t.host, stalled)
	}
}

// replayed reports whether the base transport sent the request again by itself, after losing an
// HTTP/1 connection. Over HTTP/2 it does so only if the server has not acted on it.
func (t *sendTrace) replayed(resp *http.Response) bool {
	return resp != nil && resp.ProtoMajor == 1 && t.conns.Load() > 1
}
