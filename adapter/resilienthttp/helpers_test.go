package resilienthttp_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
)

type (
	strategy  = pipeline.Strategy[*http.Response]
	arguments = predicate.Arguments[*http.Response]
	options   = resilienthttp.Options
)

// script answers a server's nth request, from 1.
type script func(n int, w http.ResponseWriter, r *http.Request)

// site is a server, and a base transport that reaches it.
type site struct {
	url             string
	base            *http.Transport
	requests, conns atomic.Int32
}

func (s *site) configure(server *http.Server, answer script) {
	server.ErrorLog = log.New(io.Discard, "", 0)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(int(s.requests.Add(1)), w, r) })
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.conns.Add(1)
		}
	}
}

// loopback starts a server on a real socket. HTTP/2 comes with TLS.
func loopback(t testing.TB, http2 bool, answer script) *site {
	s, server := new(site), httptest.NewUnstartedServer(nil)
	s.configure(server.Config, answer)
	if server.EnableHTTP2 = http2; http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	s.url, s.base = server.URL, server.Client().Transport.(*http.Transport)
	return s
}

func bothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

// inMemory starts a server for a synctest bubble. It answers for every host.
func inMemory(t *testing.T, answer script) *site {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	s, server := &site{url: "http://service.test", base: &http.Transport{DialContext: l.dial}}, new(http.Server)
	s.configure(server, answer)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() {
		s.base.CloseIdleConnections()
		_ = server.Close()
	})
	return s
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// failing answers the first n requests with a 503, and the rest with "ok".
func failing(failures int) script {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if n <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, "busy")
			return
		}
		_, _ = io.WriteString(w, "ok")
	}
}

func newTransport(t testing.TB, opts options) *resilienthttp.Transport {
	transport, err := resilienthttp.NewTransport(opts)
	require.NoError(t, err)
	return transport
}

// over returns a transport with the standard stack, or else with strategies.
func over(t testing.TB, base http.RoundTripper, strategies ...strategy) *resilienthttp.Transport {
	opts := options{Base: base}
	if len(strategies) > 0 {
		opts.Pipeline = pipelineOf(strategies...) //nolint:bodyclose // only a type argument
	}
	return newTransport(t, opts)
}

func pipelineOf(strategies ...strategy) *pipeline.Pipeline[*http.Response] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, strategies...)) //nolint:bodyclose // only a type argument
}

// eagerRetry retries every error and every status from 400, twice and at once.
func eagerRetry() strategy {
	return retry.New(retry.Options[*http.Response]{MaxRetryAttempts: 2, ShouldHandle: func(a arguments) bool { //nolint:bodyclose // only a type argument
		return a.Outcome.Err != nil || a.Outcome.Value.StatusCode >= http.StatusBadRequest
	}})
}

func request(t testing.TB, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), method, url, body)
	require.NoError(t, err)
	return req
}

func get(t testing.TB, url string) *http.Request { return request(t, http.MethodGet, url, nil) }

func post(t testing.TB, url string) *http.Request {
	return request(t, http.MethodPost, url, strings.NewReader("order"))
}

// fetch returns the whole body of the response.
func fetch(rt http.RoundTripper, req *http.Request) (string, error) {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

func mustFetch(t testing.TB, rt http.RoundTripper, req *http.Request) string {
	t.Helper()
	text, err := fetch(rt, req)
	require.NoError(t, err)
	return text
}

type baseFunc func(*http.Request) (*http.Response, error)

func (f baseFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// counted counts the attempts that reach base.
func counted(base http.RoundTripper, n *atomic.Int32) baseFunc {
	return func(r *http.Request) (*http.Response, error) {
		n.Add(1)
		return base.RoundTrip(r)
	}
}

type trackedBody struct {
	io.Reader
	closes atomic.Int32
}

func tracked(text string) *trackedBody { return &trackedBody{Reader: strings.NewReader(text)} }

func (b *trackedBody) Close() error {
	b.closes.Add(1)
	return nil
}
