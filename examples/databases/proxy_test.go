//go:build linux

package databases

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// proxy stands between a client and a server of the tests, and loses the answer to a chosen request.
type proxy struct {
	addr string
	trap atomic.Pointer[trap]
}

type trap struct {
	word []byte
	then func() // runs when the server has answered, before the connection is cut
}

// loseAnswerTo lets the next request with word in it reach the server, and then cuts its connection.
func (p *proxy) loseAnswerTo(word string, then func()) { p.trap.Store(&trap{[]byte(word), then}) }

func startProxy(t *testing.T, server string) *proxy {
	t.Helper()
	l, err := listen()
	require.NoError(t, err)
	p := &proxy{addr: l.Addr().String()}
	var wg sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			front, err := l.Accept()
			if err != nil {
				return
			}
			back, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
			if err != nil {
				_ = front.Close()
				continue
			}
			var sprung atomic.Pointer[trap]
			wg.Go(func() {
				relay(front, back, func(request []byte) bool {
					if armed := p.trap.Load(); armed != nil && bytes.Contains(bytes.ToLower(request), armed.word) {
						sprung.Store(p.trap.Swap(nil))
					}
					return true
				})
			})
			wg.Go(func() {
				relay(back, front, func([]byte) bool {
					lost := sprung.Load()
					if lost != nil && lost.then != nil {
						lost.then()
					}
					return lost == nil
				})
			})
		}
	})
	return p
}

// relay copies until a side closes or pass returns false, and then closes both.
func relay(from, to net.Conn, pass func([]byte) bool) {
	defer func() { _, _ = from.Close(), to.Close() }()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil || !pass(buf[:n]) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
