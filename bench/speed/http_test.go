package speed

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/standard"
)

type httpClient struct {
	lib string
	do  func(*http.Request) (*http.Response, error)
}

// failsafeStack is failsafe-go's transport with the five parts of the standard stack.
//
//nolint:bodyclose // it takes type arguments for responses
func failsafeStack(base http.RoundTripper) http.RoundTripper {
	return failsafehttp.NewRoundTripper(base,
		timeout.New[*http.Response](30*time.Second), failsafehttp.NewRetryPolicyBuilder().Build(),
		circuitbreaker.NewBuilder[*http.Response]().WithFailureThreshold(20).Build(),
		adaptivelimiter.NewWithDefaults[*http.Response](), timeout.New[*http.Response](10*time.Second))
}

// inMemory answers each request with one allocation. Like a real transport, it calls Done.
type inMemory struct{ header http.Header }

type memoryBody struct{ strings.Reader }

func (*memoryBody) Close() error { return nil }

func (m inMemory) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-req.Context().Done():
		return nil, req.Context().Err()
	default:
	}
	both := new(struct {
		http.Response
		body memoryBody
	})
	both.body.Reset("hello")
	both.Response = http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, Header: m.header, Body: &both.body, Request: req}
	return &both.Response, nil
}

// BenchmarkTransportInMemory is a GET through each transport, with no network or http.Client around it.
func BenchmarkTransportInMemory(b *testing.B) {
	base := inMemory{header: http.Header{}}
	stack, err := resilienthttp.NewTransport(resilienthttp.Options{Base: base})
	require.NoError(b, err)
	for _, each := range []struct {
		lib string
		http.RoundTripper
	}{{"holdfast", stack}, {"failsafe", failsafeStack(base)}, {"bare", base}} {
		b.Run("mode=serial/lib="+each.lib, func(b *testing.B) {
			b.ReportAllocs()
			req := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "https://users.test/1", nil)
			for b.Loop() {
				resp, err := each.RoundTrip(req)
				if err != nil || resp.Body.Close() != nil {
					b.Fatal("the request failed:", err)
				}
			}
		})
	}
}

// httpClients starts a loopback server, and returns its URL and each library's
// client, the bare one first. All share one connection. The peers' defaults only
// retry, and Holdfast's are its whole standard stack, so each is also set up like
// the other. The bare client with a Timeout shows what one deadline costs.
//
//nolint:bodyclose // it takes type arguments for responses
func httpClients(b *testing.B) (string, []httpClient) {
	b.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "hello")
	}))
	b.Cleanup(server.Close)
	bare := server.Client()

	stack, err := resilienthttp.NewTransport(resilienthttp.Options{Base: bare.Transport})
	require.NoError(b, err)
	retryOnly, err := resilienthttp.NewTransport(resilienthttp.Options{
		Base: bare.Transport, Standard: &standard.Options[*http.Response]{Retry: standard.Defaults[*http.Response]().Retry},
	})
	require.NoError(b, err)
	failsafe := failsafehttp.NewRoundTripper(bare.Transport, failsafehttp.NewRetryPolicyBuilder().Build())
	retryable := retryablehttp.NewClient()
	retryable.HTTPClient, retryable.Logger = bare, nil

	return server.URL, []httpClient{
		{"bare", bare.Do},
		{"holdfast", (&http.Client{Transport: stack}).Do},
		{"holdfast-retry", (&http.Client{Transport: retryOnly}).Do},
		{"failsafe", (&http.Client{Transport: failsafe}).Do},
		{"failsafe-stack", (&http.Client{Transport: failsafeStack(bare.Transport)}).Do},
		{"bare-timeout", (&http.Client{Transport: bare.Transport, Timeout: 10 * time.Second}).Do},
		// Its RoundTripper would put a second http.Client around the first.
		{"retryablehttp", func(r *http.Request) (*http.Response, error) { return retryable.Do(&retryablehttp.Request{Request: r}) }},
	}
}

func (c httpClient) get(ctx context.Context, b *testing.B, url string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		b.Fatal(err)
	}
	resp, err := c.do(req)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if n, err := io.Copy(io.Discard, resp.Body); n != int64(len("hello")) || err != nil {
		b.Fatalf("%s read %d bytes, %v", c.lib, n, err)
	}
}

// BenchmarkHTTPGet gives allocations, the server's included. For time, see
// BenchmarkHTTPGetInterleaved.
func BenchmarkHTTPGet(b *testing.B) {
	url, clients := httpClients(b)
	for _, c := range clients {
		b.Run("lib="+c.lib, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.get(b.Context(), b, url)
			}
		})
	}
}

// BenchmarkHTTPGetInterleaved gives every client a short turn in each round, in
// random order, so that noise hits all alike. It reports each one's time over the
// bare client's: in total, which includes garbage collection, and in the median
// round, which a busy machine disturbs less. A second bare client shows the noise.
func BenchmarkHTTPGetInterleaved(b *testing.B) {
	const turn = 10 // requests
	url, clients := httpClients(b)
	clients = append(clients, httpClient{"control", clients[0].do})
	clients[0].get(b.Context(), b, url) // connects

	order := rand.New(rand.NewPCG(1, 1))
	took, total := make([]float64, len(clients)), make([]float64, len(clients))
	ratios := make([][]float64, len(clients))
	for b.Loop() {
		for _, i := range order.Perm(len(clients)) {
			start := time.Now()
			for range turn {
				clients[i].get(b.Context(), b, url)
			}
			took[i] = float64(time.Since(start))
		}
		for i := range clients {
			total[i] += took[i]
			ratios[i] = append(ratios[i], took[i]/took[0])
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total[0]/float64(b.N*turn), "bare-ns/get")
	for i := 1; i < len(clients); i++ {
		slices.Sort(ratios[i])
		b.ReportMetric(total[i]/total[0], clients[i].lib+"-total/bare")
		b.ReportMetric(ratios[i][b.N/2], clients[i].lib+"-median/bare")
	}
}
