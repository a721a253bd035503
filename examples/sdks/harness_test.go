package sdks_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// endpoint is under a reserved domain, and is never looked up.
	endpoint = "http://provider.test"
	// payload is what every healthy answer carries, and so what every call must return.
	payload = "the holdfast anchors the kelp to the rock"
	// maxReads is one send and the two retries of a set-up whose client has none.
	maxReads = 3
	always   = math.MaxInt
)

// A table describes a client of type C, and its provider.
type table[C any] struct {
	// name is the client's row in docs/guides/sdks.md.
	name    string
	healthy http.Handler
	faults  []fault
	calls   []call[C]
	connect connector[C]
	// typed describes the client's own error in err, or returns "" if there is none.
	typed func(err error) string
}

// A connector returns a client with its defaults, or with the set-up from example_test.go.
type connector[C any] func(t *testing.T, dial dialer, holdfast bool) C

type call[C any] struct {
	name  string
	write bool
	do    func(context.Context, C) (string, error)
}

// A mock answers its first requests with a fault, and records all of them.
type mock struct {
	healthy  http.Handler
	fault    fault
	failures int

	mu    sync.Mutex
	sends []send
}

type send struct {
	at   time.Time
	body string
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	m.mu.Lock()
	m.sends = append(m.sends, send{time.Now(), string(body)})
	fails := len(m.sends) <= m.failures && m.fault.answer != nil
	m.mu.Unlock()
	// With no latency, the answer can overtake the transport's last Read of the request's body. The
	// AWS SDK and ReverseProxy have closed that body by then, and lose the connection even when alone.
	time.Sleep(time.Millisecond)
	if fails {
		m.fault.answer(w, r, m.healthy)
	} else {
		m.healthy.ServeHTTP(w, r)
	}
}

func (m *mock) received() []send {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.sends)
}

// serve runs test in a synctest bubble, in which http.DefaultTransport and dial reach the mock.
func (m *mock) serve(t *testing.T, test func(t *testing.T, dial dialer)) {
	var dial dialer
	if m.fault.socket {
		dial = onLoopback(t, m)
	}
	synctest.Test(t, func(t *testing.T) {
		if dial == nil {
			dial = inMemory(t, m)
		}
		if m.fault.answer == nil {
			dial = refusing(m.failures, dial)
		}
		useAsDefault(t, dial)
		test(t, dial)
	})
}

// refusing fails the first n dials as a closed port does.
func refusing(n int, dial dialer) dialer {
	var dials atomic.Int64
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials.Add(1) <= int64(n) {
			return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
		}
		return dial(ctx, network, address)
	}
}

// A result is what the caller and the provider saw of one call.
type result struct {
	text  string
	err   error
	sends []send
}

func (tb table[C]) try(t *testing.T, c call[C], f fault, failures int, holdfast bool) (r result) {
	m := &mock{healthy: tb.healthy, fault: f, failures: failures}
	m.serve(t, func(t *testing.T, dial dialer) {
		ctx := t.Context()
		if f.deadline > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, f.deadline)
			defer cancel()
		}
		r.text, r.err = c.do(ctx, tb.connect(t, dial, holdfast))
	})
	r.sends = m.received()
	return r
}

// run runs the whole table, and checks its totals against the manual.
func (tb table[C]) run(t *testing.T) {
	n := tb.rows(t, tb.faults...)
	if n.compared < n.rows { // The -run flag has left some out, or one has failed.
		return
	}
	page, err := os.ReadFile("../../docs/guides/sdks.md")
	require.NoError(t, err)
	line := fmt.Sprintf("| %s | %d | %d | %d | %d |", tb.name, n.rows, n.servedAlone, n.served, n.mostWrites)
	if !bytes.Contains(page, []byte(line)) {
		t.Errorf("docs/guides/sdks.md lacks the row %s", line)
	}
}

type totals struct{ rows, compared, servedAlone, served, mostWrites int }

// rows compares the client alone and with Holdfast, on every call and each of the faults.
func (tb table[C]) rows(t *testing.T, faults ...fault) (n totals) {
	for _, c := range tb.calls {
		for _, f := range faults {
			for _, p := range patterns(f) {
				n.rows++
				t.Run(c.name+"/"+f.name+"/"+p.name, func(t *testing.T) {
					alone, with := tb.try(t, c, f, p.failures, false), tb.try(t, c, f, p.failures, true)
					t.Logf("alone: %d sends, %v", len(alone.sends), alone.err)
					t.Logf("with Holdfast: %d sends, %v", len(with.sends), with.err)
					tb.compare(t, c, f, alone, with)
					n.compared++
					if alone.err == nil {
						n.servedAlone++
					}
					if with.err == nil {
						n.served++
					}
					if c.write {
						n.mostWrites = max(n.mostWrites, len(with.sends))
					}
				})
			}
		}
	}
	return n
}

type pattern struct {
	name     string
	failures int
}

func patterns(f fault) []pattern {
	if f.harmless {
		return []pattern{{"always", always}}
	}
	return []pattern{{"once", 1}, {"twice", 2}, {"always", always}}
}

func (tb table[C]) compare(t *testing.T, c call[C], f fault, alone, with result) {
	if f.harmless {
		require.NoError(t, alone.err, "the mock is wrong")
		assert.Len(t, with.sends, 1, "a slow answer is no reason to send again")
	}
	switch {
	case with.err == nil:
		assert.Equal(t, payload, with.text)
	case alone.err == nil:
		t.Errorf("the call succeeds alone, and fails with Holdfast: %v", with.err)
	case tb.typed(alone.err) != "":
		assert.Equal(t, tb.typed(alone.err), tb.typed(with.err), "the client's own error must reach the caller")
	case errors.Is(alone.err, context.DeadlineExceeded):
		require.ErrorIs(t, with.err, context.DeadlineExceeded)
	}

	if c.write { // One send is allowed where the client alone gave up before it had a connection.
		assert.LessOrEqual(t, len(with.sends), max(len(alone.sends), 1), "a write was sent more often")
	} else {
		assert.LessOrEqual(t, len(with.sends), max(len(alone.sends), maxReads), "the retries multiplied")
	}
	for i := 1; i < len(with.sends); i++ {
		assert.Equal(t, with.sends[0].body, with.sends[i].body, "a repeat must have the whole body")
		if f.wait > 0 {
			assert.GreaterOrEqual(t, with.sends[i].at.Sub(with.sends[i-1].at), f.wait, "a repeat came before its time")
		}
	}
}
