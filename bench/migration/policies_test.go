package migration

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	root "github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
)

// policies returns the files that the page links to, by their names.
func policies(t *testing.T) map[string]string {
	t.Helper()
	page, err := os.ReadFile("../../docs/migrating.md")
	require.NoError(t, err)
	files := make(map[string]string)
	for _, m := range regexp.MustCompile(`\(\.\./bench/migration/(policies/(\w+)\.yaml)\)`).FindAllStringSubmatch(string(page), -1) {
		data, err := os.ReadFile(m[1])
		require.NoError(t, err)
		files[m[2]] = string(data)
	}
	all, err := os.ReadDir("policies")
	require.NoError(t, err)
	require.Len(t, files, len(all))
	return files
}

func TestPoliciesHaveNoWarnings(t *testing.T) {
	for name, file := range policies(t) {
		r, err := registry.New(pipeline.Options{})
		require.NoError(t, err)
		report, err := r.Check(strings.NewReader(file), registry.CheckOptions{})
		require.NoError(t, err, name)
		assert.Empty(t, report.Warnings, name)
	}
}

// upstream is a service's client over backends in memory.
type upstream struct {
	client *http.Client
	url    string
	status func(host string) int // Zero never answers.

	mu    sync.Mutex
	hosts []string
}

func (u *upstream) RoundTrip(req *http.Request) (*http.Response, error) {
	u.mu.Lock()
	u.hosts = append(u.hosts, req.URL.Hostname())
	u.mu.Unlock()
	status := u.status(req.URL.Hostname())
	if status == 0 {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
}

// call returns the host of each attempt. Calls that overlap get each other's too.
func (u *upstream) call(ctx context.Context, method string) (hosts []string, err error) {
	u.mu.Lock()
	before := len(u.hosts)
	u.mu.Unlock()
	req, err := http.NewRequestWithContext(ctx, method, u.url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := u.client.Do(req)
	if err == nil {
		err = resp.Body.Close()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.hosts[before:], err
}

// attempts makes a call that must end with a response.
func (u *upstream) attempts(t *testing.T, method string) []string {
	t.Helper()
	hosts, err := u.call(t.Context(), method)
	require.NoError(t, err)
	return hosts
}

// assertLimit fills the pipeline with calls that hang, and expects only the next to be refused.
func (u *upstream) assertLimit(t *testing.T, limit int) {
	t.Helper()
	var wg sync.WaitGroup
	defer wg.Wait()
	for range limit {
		wg.Go(func() { _, _ = u.call(t.Context(), http.MethodGet) })
	}
	synctest.Wait()
	_, err := u.call(t.Context(), http.MethodGet)
	require.ErrorIs(t, err, outcome.ErrRejected)
	assert.Len(t, u.hosts, limit)
}

// assertTimeouts expects a call that is never answered to make so many attempts, and returns its length.
func (u *upstream) assertTimeouts(t *testing.T, attempts int) time.Duration {
	t.Helper()
	start := time.Now()
	hosts, err := u.call(t.Context(), http.MethodGet)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Len(t, hosts, attempts)
	return time.Since(start)
}

func always(status int) func(string) int { return func(string) int { return status } }

// opener returns a function that runs a subtest in virtual time, on a fresh service with the file.
func opener(t *testing.T, file, url string) func(name string, status func(string) int, test func(*testing.T, *upstream)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "holdfast.yaml")
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	return func(name string, status func(string) int, test func(*testing.T, *upstream)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				u := &upstream{url: url, status: status}
				service, err := root.Open(t.Context(), root.Options{File: path, Base: u, Logger: slog.New(slog.DiscardHandler)})
				require.NoError(t, err)
				defer func() { assert.NoError(t, service.Close()) }()
				u.client = service.Client()
				test(t, u)
			})
		})
	}
}

func TestResilience4jPolicy(t *testing.T) {
	with := opener(t, policies(t)["resilience4j"], "http://stock.example.com/items")
	with("retry", always(http.StatusNotImplemented), func(t *testing.T, u *upstream) {
		assert.Len(t, u.attempts(t, http.MethodGet), 3)
		assert.Len(t, u.attempts(t, http.MethodPost), 1)
		u.status = always(http.StatusTooManyRequests)
		assert.Len(t, u.attempts(t, http.MethodGet), 1)
	})
	with("breaker", always(http.StatusOK), func(t *testing.T, u *upstream) {
		refused := func() bool {
			_, err := u.call(t.Context(), http.MethodPost)
			return errors.Is(err, outcome.ErrRejected)
		}
		for range 5 {
			for _, status := range []int{http.StatusOK, http.StatusInternalServerError} {
				u.status = always(status)
				require.False(t, refused())
			}
		}
		time.Sleep(14 * time.Second)
		assert.True(t, refused())
		time.Sleep(2 * time.Second)
		assert.False(t, refused(), "This call is a probe.")
		assert.True(t, refused(), "One failed probe reopens the circuit.")
	})
	with("time limiter", always(0), func(t *testing.T, u *upstream) {
		assert.Equal(t, 3*2*time.Second+2*200*time.Millisecond, u.assertTimeouts(t, 3))
	})
	with("bulkhead", always(0), func(t *testing.T, u *upstream) { u.assertLimit(t, 25) })
}

func TestEnvoyPolicy(t *testing.T) {
	// A lookup cannot run in virtual time, so fixed endpoints stand for its answer. examples/service tests DNS.
	const resolved = `{name: "http://carts.internal:8080", resolve: addresses}`
	file := policies(t)["envoy"]
	require.Contains(t, file, resolved)
	with := opener(t, strings.Replace(file, resolved, `{name: "http://a"}, {name: "http://b"}, {name: "http://c"}, {name: "http://d"}`, 1), "http://carts/1")

	with("retry", always(http.StatusBadGateway), func(t *testing.T, u *upstream) {
		hosts := u.attempts(t, http.MethodGet)
		require.Len(t, hosts, 3)
		assert.NotContains(t, hosts[1:], hosts[0])
		u.status = always(http.StatusInternalServerError)
		assert.Len(t, u.attempts(t, http.MethodGet), 1)
	})
	oneBad := func(host string) int {
		if host == "a" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}
	with("ejection", oneBad, func(t *testing.T, u *upstream) {
		callsToBad := func() int {
			for range 2000 {
				u.attempts(t, http.MethodGet)
			}
			return strings.Count(strings.Join(u.hosts, ""), "a")
		}
		ejectedAfter := callsToBad()
		assert.InDelta(t, 3, ejectedAfter, 1)
		time.Sleep(10 * time.Second)
		assert.Equal(t, ejectedAfter, callsToBad())
		time.Sleep(20 * time.Second)
		assert.Equal(t, ejectedAfter+1, callsToBad(), "It gets one probe.")
	})
	with("timeouts", always(0), func(t *testing.T, u *upstream) {
		assert.InDelta(t, 3.25, u.assertTimeouts(t, 3).Seconds(), 0.25)
	})
	with("max_requests", always(0), func(t *testing.T, u *upstream) { u.assertLimit(t, 200) })
}

// This module has no gRPC, so the text of an error stands for its code.
func TestGRPCPolicy(t *testing.T) {
	file := policies(t)["grpc"]
	catalog := func() client {
		r, err := registry.New(pipeline.Options{})
		require.NoError(t, err)
		require.NoError(t, r.Load(t.Context(), []byte(file)))
		entry := r.File().Client(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://catalog:443/shop.Catalog/GetItem", nil))
		require.NotNil(t, entry)
		assert.Equal(t, new(true), entry.Idempotent)
		p, err := registry.Get(r, entry.Pipeline, registry.Handling[string]{Code: error.Error})
		require.NoError(t, err)
		return p.Execute
	}
	unavailable := fail(errors.New("UNAVAILABLE"))

	calls := run(t, catalog(), unavailable, fail(errors.New("ABORTED"))).calls
	require.Len(t, calls, 4)
	for i, delay := range seconds(0.05, 0.15, 0.45) {
		assert.InEpsilon(t, delay, calls[i+1]-calls[i], 0.25)
	}
	assert.Len(t, run(t, catalog(), fail(errors.New("INTERNAL"))).calls, 1)
	assert.Equal(t, 3*time.Second, run(t, catalog(), unavailable, hang).took)
	assert.Len(t, run(t, repeated(20, catalog()), unavailable).calls, 20+10, "The budget pays for ten retries.")
}
