package resilienthttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

// hangsOnFirstConn answers on every connection but the first. There it answers only /slow, once
// release is closed, and closes arrived when it gets that request.
func hangsOnFirstConn(arrived, release chan struct{}) script {
	var (
		once  sync.Once
		first string
	)
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		once.Do(func() { first = r.RemoteAddr })
		switch {
		case r.URL.Path == "/slow":
			close(arrived)
			<-release
		case r.RemoteAddr == first:
			<-r.Context().Done()
			return
		}
		_, _ = io.WriteString(w, "ok")
	}
}

func hasty(t *testing.T, base http.RoundTripper) *resilienthttp.Transport {
	stack := quickStack() //nolint:bodyclose // only a type argument
	stack.AttemptTimeout = 500 * time.Millisecond
	return newTransport(t, options{Base: base, Standard: stack})
}

func TestARetryLeavesASilentConnectionAndDisturbsNobodyOnIt(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	s := loopback(t, true, hangsOnFirstConn(arrived, release))
	var other sync.WaitGroup
	other.Go(func() {
		_, err := fetch(s.base, get(t, s.url+"/slow"))
		assert.NoError(t, err)
	})
	<-arrived

	wrapped := baseFunc(func(r *http.Request) (*http.Response, error) { return s.base.RoundTrip(r.Clone(r.Context())) })
	assert.Equal(t, "ok", mustFetch(t, hasty(t, wrapped), write(t, "PUT", s.url, "Name")))
	assert.EqualValues(t, 3, s.requests.Load(), "the other's request, one that hung, and one retry")
	close(release)
	other.Wait()
}

func TestRequestsThatAreNeverRepeatedLeaveASilentConnectionToo(t *testing.T) {
	s := loopback(t, true, hangsOnFirstConn(nil, nil))
	transport := hasty(t, s.base)
	for range 2 {
		_, err := fetch(transport, post(t, s.url))
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	assert.Equal(t, "ok", mustFetch(t, transport, post(t, s.url)))
}

func TestAConnectionIsKeptIfItAnswersOthersOrTheCallerWasHasty(t *testing.T) {
	arrived := make(chan struct{}, 2)
	s := loopback(t, true, func(_ int, _ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			arrived <- struct{}{}
			<-r.Context().Done()
		}
	})
	transport := hasty(t, s.base)
	mustFetch(t, transport, get(t, s.url))
	var slow sync.WaitGroup
	slow.Go(func() {
		_, err := fetch(transport, post(t, s.url))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
	<-arrived
	mustFetch(t, transport, get(t, s.url))
	slow.Wait()

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := fetch(transport, post(t, s.url).WithContext(ctx))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	mustFetch(t, transport, get(t, s.url))
	assert.EqualValues(t, 1, s.conns.Load())
}

// blockable is a connection whose writes can be made to wait until it is closed.
type blockable struct {
	net.Conn
	blocked *atomic.Bool
	closed  chan struct{}
	once    sync.Once
}

func (c *blockable) Write(p []byte) (int, error) {
	if c.blocked.Load() {
		<-c.closed
	}
	return c.Conn.Write(p)
}

func (c *blockable) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

func TestAConnectionThatCannotBeWrittenToIsClosed(t *testing.T) {
	s := loopback(t, true, failing(0))
	var dials atomic.Int32
	var blocked atomic.Bool
	s.base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil && dials.Add(1) == 1 {
			conn = &blockable{Conn: conn, blocked: &blocked, closed: make(chan struct{})}
		}
		return conn, err
	}
	transport := hasty(t, s.base)
	mustFetch(t, transport, get(t, s.url))
	blocked.Store(true)
	_, err := fetch(transport, get(t, s.url))
	require.ErrorIs(t, err, context.DeadlineExceeded, "it takes two timeouts to find out, and a new budget pays for one retry")
	assert.Equal(t, "ok", mustFetch(t, transport, get(t, s.url)))
}
