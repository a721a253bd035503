// Package connwatch finds the HTTP/2 connections that have stopped answering. net/http closes an HTTP/1
// connection when its request times out, but sends the next request down the same HTTP/2 one.
package connwatch

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/keyed"
)

// Watch follows the requests that wait on each connection. The zero Watch is ready to use.
type Watch struct {
	mu      sync.Mutex
	inUse   map[net.Conn]use   // only while a request waits on the connection
	stalled map[string]Stalled // by host, for at most keyed.DefaultMax hosts
	count   atomic.Int32       // of stalled, to be read without the lock
}

// Stalled is a silent connection, and how many requests have failed to retire it.
type Stalled struct {
	Conn   net.Conn
	Misses int
}

type use struct{ waiting, answers int }

// Wait is one request's wait for its response headers. The zero value waits on nothing.
type Wait struct {
	Conn    net.Conn
	answers int // that the connection had given before
	Watch   clock.Stopwatch
}

// Join begins a wait on conn.
func (w *Watch) Join(conn net.Conn) Wait {
	switch conn.(type) {
	case *tls.Conn, *net.TCPConn:
	default:
		return Wait{} // Another type may not be usable as a key.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inUse == nil {
		w.inUse = make(map[net.Conn]use)
	}
	u := w.inUse[conn]
	u.waiting++
	w.inUse[conn] = u
	return Wait{Conn: conn, answers: u.answers, Watch: clock.Start(clock.System())}
}

// Leave ends a wait, and reports whether the connection answered no request during it.
func (w *Watch) Leave(wait Wait, answered bool) (silent bool) {
	if wait.Conn == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	u := w.inUse[wait.Conn]
	if answered {
		u.answers++
	}
	u.waiting--
	if u.waiting == 0 {
		delete(w.inUse, wait.Conn)
	} else {
		w.inUse[wait.Conn] = u
	}
	return u.answers == wait.answers
}

// MarkStalled has the next request to host retire a connection, if other requests would share it.
func (w *Watch) MarkStalled(host string, s Stalled) {
	if !staysOpen(s.Conn) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled == nil || len(w.stalled) >= keyed.DefaultMax {
		w.stalled = make(map[string]Stalled) // A connection that is forgotten is found at its next timeout.
	}
	if old := w.stalled[host]; old.Conn != s.Conn || old.Misses < s.Misses {
		w.stalled[host] = s
	}
	w.count.Store(int32(len(w.stalled)))
}

// TakeStalled returns the connection that MarkStalled was given for host, once, if any.
func (w *Watch) TakeStalled(host string) Stalled {
	if w.count.Load() == 0 {
		return Stalled{}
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

// Abort closes conn without the farewell of TLS, which would wait for a peer that does not read.
func Abort(conn net.Conn) {
	if c, ok := conn.(*tls.Conn); ok {
		conn = c.NetConn()
	}
	_ = conn.Close() // Its requests get the error.
}
