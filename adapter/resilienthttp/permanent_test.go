package resilienthttp_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

// quickStack is the standard stack without its waits, and with a circuit that opens after 4 failures.
func quickStack() *standard.Options[*http.Response] {
	s := resilienthttp.StandardDefaults() //nolint:bodyclose // only a type argument
	s.Retry.Delay = 0
	s.Breaker = &breaker.Options[*http.Response]{ConsecutiveFailures: 4, BreakDuration: 1 << 40}
	return &s
}

// assertOneTryAndAClosedCircuit sends more requests than the circuit would bear, and returns the last error.
func assertOneTryAndAClosedCircuit(t *testing.T, base http.RoundTripper, newRequest func() *http.Request) (err error) {
	t.Helper()
	var sends atomic.Int32
	transport := newTransport(t, options{Base: counted(base, &sends), Standard: quickStack()}) //nolint:bodyclose // only a type argument
	for range 6 {
		_, err = fetch(transport, newRequest())
		require.Error(t, err)
		require.NotErrorIs(t, err, outcome.ErrRejected)
	}
	assert.EqualValues(t, 6, sends.Load(), err)
	return err
}

func triesOf(t *testing.T, base http.RoundTripper, stack *standard.Options[*http.Response], req *http.Request) int {
	var sends atomic.Int32
	_, _ = fetch(newTransport(t, options{Base: counted(base, &sends), Standard: stack}), req)
	return int(sends.Load())
}

func behindProxy(t *testing.T, status int) *http.Transport {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	t.Cleanup(proxy.Close)
	return &http.Transport{Proxy: http.ProxyURL(get(t, proxy.URL).URL)}
}

func TestAProxysRefusalIsFinalButItsTroubleIsNot(t *testing.T) {
	newRequest := func() *http.Request { return get(t, "https://service.test") }
	for _, status := range []int{400, 401, 403, 405, 407, 501} {
		err := assertOneTryAndAClosedCircuit(t, behindProxy(t, status), newRequest)
		require.EqualError(t, err, http.StatusText(status))
	}
	for _, status := range []int{429, 500, 502, 503, 504} {
		assert.Equal(t, 4, triesOf(t, behindProxy(t, status), quickStack(), newRequest()), status) //nolint:bodyclose // only a type argument
	}
}

func TestASOCKSProxysRefusalIsFinal(t *testing.T) {
	base := answeringWith(t, []byte{5, 0xff}) // No way to authenticate is acceptable.
	base.Proxy = http.ProxyURL(&url.URL{Scheme: "socks5", Host: "proxy.test:1080"})
	assertPermanent(t, base, get(t, "https://service.test"), true)
}

func TestWhateverTheClientDecidesInAHandshakeIsFinal(t *testing.T) {
	refusal := fmt.Errorf("reading the pinned keys: %w", io.ErrUnexpectedEOF)
	for name, configure := range map[string]func(*tls.Config){
		"VerifyPeerCertificate": func(c *tls.Config) {
			c.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error { return refusal }
		},
		"VerifyConnection": func(c *tls.Config) { c.VerifyConnection = func(tls.ConnectionState) error { return refusal } },
		"no version":       func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS13, tls.VersionTLS12 },
	} {
		t.Run(name, func(t *testing.T) {
			s := loopback(t, true, failing(0))
			configure(s.base.TLSClientConfig)
			err := assertOneTryAndAClosedCircuit(t, s.base, func() *http.Request { return get(t, s.url) })
			if name != "no version" {
				assert.Same(t, refusal, err)
			}
		})
	}
}

func TestAHandshakeThatBreaksOffIsRetried(t *testing.T) {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.Close()
		}
	}()
	assert.Equal(t, 4, triesOf(t, new(http.Transport), quickStack(), get(t, "https://"+l.Addr().String()))) //nolint:bodyclose // only a type argument
}

func TestAnErrorBeforeHTTPTransportAsksForAConnectionIsFinal(t *testing.T) {
	var asked atomic.Int32
	base := &http.Transport{Proxy: func(*http.Request) (*url.URL, error) {
		asked.Add(1)
		return nil, errors.New("no such setting")
	}}
	_, err := fetch(over(t, base), get(t, "http://service.test"))
	require.EqualError(t, err, "no such setting")
	assert.EqualValues(t, 1, asked.Load())
}

func TestAnUploadsSourceIsNotTheHostsFault(t *testing.T) {
	closedFile := func() (io.ReadCloser, error) {
		f, err := os.Create(filepath.Join(t.TempDir(), "upload"))
		return f, errors.Join(err, f.Close())
	}
	// This is how the upload that a reverse proxy passes on fails when its client leaves.
	brokenStream := func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
	}
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s := loopback(t, http2, func(_ int, _ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		})
		for want, open := range map[error]func() (io.ReadCloser, error){os.ErrClosed: closedFile, io.ErrUnexpectedEOF: brokenStream} {
			err := assertOneTryAndAClosedCircuit(t, s.base, func() *http.Request {
				req := request(t, http.MethodPut, s.url, nil)
				req.Body, _ = open()
				req.GetBody = open
				return req
			})
			require.ErrorIs(t, err, want)
		}
	})
}

// tokenError has the shape of the error of golang.org/x/oauth2.
type tokenError struct{ Response *http.Response }

func (*tokenError) Error() string { return "no token" }

func TestATokenEndpointsRefusalIsFinalButItsTroubleIsNot(t *testing.T) {
	failingWith := func(status int) baseFunc {
		return func(*http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("signing: %w", &tokenError{&http.Response{StatusCode: status}})
		}
	}
	_ = assertOneTryAndAClosedCircuit(t, failingWith(401), func() *http.Request { return get(t, "http://service.test") })
	assert.Equal(t, 4, triesOf(t, failingWith(503), quickStack(), get(t, "http://service.test"))) //nolint:bodyclose // only a type argument
}

func TestAnUnknownErrorOfTheBaseIsRetriedUnlessMarked(t *testing.T) {
	failure := errors.New("no signature")
	base := baseFunc(func(*http.Request) (*http.Response, error) { return nil, failure })
	assert.Equal(t, 4, triesOf(t, base, quickStack(), get(t, "http://service.test"))) //nolint:bodyclose // only a type argument
	failure = retry.Permanent(failure)
	_ = assertOneTryAndAClosedCircuit(t, base, func() *http.Request { return get(t, "http://service.test") })
}

func TestAPredicateCanWidenWhatIsRetried(t *testing.T) {
	base := baseFunc(func(*http.Request) (*http.Response, error) { return nil, &net.DNSError{IsNotFound: true} })
	stack := quickStack() //nolint:bodyclose // only a type argument
	assert.Equal(t, 1, triesOf(t, base, stack, get(t, "http://service.test")))
	stack.Retry.ShouldHandle = predicate.AnyOf(resilienthttp.Transient, predicate.As[*http.Response, *net.DNSError]()) //nolint:bodyclose // only a type argument
	assert.Equal(t, 4, triesOf(t, base, stack, get(t, "http://service.test")))
}

func TestAPOSTIsRepeatedAfterA429OnlyIfAsked(t *testing.T) {
	for _, c := range []struct {
		asked        bool
		status, want int
		body         io.Reader
	}{
		{true, 429, 4, strings.NewReader("order")},
		{false, 429, 1, strings.NewReader("order")},
		{true, 503, 1, strings.NewReader("order")},
		{true, 429, 1, tracked("once")},
	} {
		s := loopback(t, false, func(_ int, w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(c.status)
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		transport := newTransport(t, options{Base: s.base, Standard: quickStack(), RepeatAfter429: c.asked}) //nolint:bodyclose // only a type argument
		assert.NotEmpty(t, mustFetch(t, transport, request(t, http.MethodPost, s.url, c.body)))
		assert.EqualValues(t, c.want, s.requests.Load(), c)
	}
}

func TestADialersOwnErrorIsRetriedWhateverItsWords(t *testing.T) {
	base := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no healthy instance of auth, or forbidden zone")
	}}
	assert.Equal(t, 4, triesOf(t, base, quickStack(), get(t, "http://service.test"))) //nolint:bodyclose // only a type argument
}
