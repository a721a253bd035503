package recipes

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serve starts a loopback server whose handler is told the number of each request, from 1.
func serve(t *testing.T, handle func(n int64, w http.ResponseWriter, r *http.Request)) (*httptest.Server, *atomic.Int64) {
	t.Helper()
	calls := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(calls.Add(1), w, r) }))
	t.Cleanup(server.Close)
	return server, calls
}

type answer struct {
	status int
	body   string
}

func send(ctx context.Context, transport http.RoundTripper, method, url string, header http.Header) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return answer{}, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, string(body)}, err
}

func TestFlakyAPIRepeatsOnlyWhatIsSafe(t *testing.T) {
	for name, tc := range map[string]struct {
		method   string
		header   http.Header
		failures int64
		status   int
		calls    int64
	}{
		"GET":             {http.MethodGet, nil, 2, http.StatusOK, 3},
		"GET in vain":     {http.MethodGet, nil, 9, http.StatusServiceUnavailable, 4},
		"POST":            {http.MethodPost, nil, 2, http.StatusServiceUnavailable, 1},
		"POST with a key": {http.MethodPost, http.Header{"Idempotency-Key": {"a"}}, 2, http.StatusOK, 3},
	} {
		t.Run(name, func(t *testing.T) {
			server, calls := serve(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
				if n <= tc.failures {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			client, err := newClient()
			require.NoError(t, err)
			got, err := send(t.Context(), client.Transport, tc.method, server.URL, tc.header)
			require.NoError(t, err)
			assert.Equal(t, tc.status, got.status)
			assert.Equal(t, tc.calls, calls.Load())
		})
	}
}

func TestFailoverPrefersThePrimaryUntilItIsDown(t *testing.T) {
	echo := func(name string) *httptest.Server {
		server, _ := serve(t, func(_ int64, w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, name+" "+r.URL.Path+" "+r.Header.Get("Authorization"))
		})
		return server
	}
	primary, standby := echo("primary"), echo("standby")
	transport, err := newFailover(primary.URL, standby.URL)
	require.NoError(t, err)

	for _, name := range []string{"primary", "standby"} {
		for range 8 {
			got, err := send(t.Context(), transport, http.MethodGet, "http://users/ann", http.Header{"Authorization": {"token"}})
			require.NoError(t, err)
			assert.Equal(t, name+" /ann token", got.body)
		}
		primary.Close()
	}
}

func TestQuotaSpacesRequests(t *testing.T) {
	server, calls := serve(t, func(int64, http.ResponseWriter, *http.Request) {})
	transport, err := newMetered()
	require.NoError(t, err)

	began := time.Now()
	var wg sync.WaitGroup
	for range 5 {
		wg.Go(func() {
			_, err := send(t.Context(), transport, http.MethodGet, server.URL, nil)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.EqualValues(t, 5, calls.Load())
	assert.GreaterOrEqual(t, time.Since(began), 390*time.Millisecond)
}

func TestQuotaPausesWhenTheServerSaysSo(t *testing.T) {
	for name, header := range map[string]string{"Retry-After": "1", "RateLimit": `"default";r=0;t=1`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, _ := serve(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
				if n == 1 {
					w.Header().Set(name, header)
					w.WriteHeader(http.StatusTooManyRequests)
				}
			})
			transport, err := newMetered()
			require.NoError(t, err)

			began := time.Now()
			for _, want := range []int{http.StatusTooManyRequests, http.StatusOK} {
				got, err := send(t.Context(), transport, http.MethodPost, server.URL, nil)
				require.NoError(t, err)
				assert.Equal(t, want, got.status)
			}
			assert.GreaterOrEqual(t, time.Since(began), time.Second)
		})
	}
}

func TestClientsStopWhenCancelled(t *testing.T) {
	for name, build := range map[string]func(url string) (http.RoundTripper, string, error){
		"flaky": func(url string) (http.RoundTripper, string, error) {
			client, err := newClient()
			if err != nil {
				return nil, "", err
			}
			return client.Transport, url, nil
		},
		"failover": func(url string) (http.RoundTripper, string, error) {
			transport, err := newFailover(url+"/a", url+"/b")
			return transport, "http://users/ann", err
		},
		"quota": func(url string) (http.RoundTripper, string, error) {
			transport, err := newMetered()
			return transport, url, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server, calls := serve(t, func(_ int64, _ http.ResponseWriter, r *http.Request) {
				cancel()
				<-r.Context().Done()
			})
			transport, url, err := build(server.URL)
			require.NoError(t, err)
			_, err = send(ctx, transport, http.MethodGet, url, nil)
			require.ErrorIs(t, err, context.Canceled)
			assert.EqualValues(t, 1, calls.Load())
		})
	}
}
