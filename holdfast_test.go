package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/balancer"
)

func TestWithNoFileAServiceRetriesReportsAndIsQuiet(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	defer otel.SetMeterProvider(noop.NewMeterProvider())
	r := openAt(t, nil, "")
	var requests atomic.Int32
	server := httptest.NewServer(r.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 2 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		_, _ = fmt.Fprint(w, "ok")
	})))
	defer server.Close()

	assert.Equal(t, "ok", r.call("GET "+server.URL))
	assert.Empty(t, r.log.String())
	assert.Equal(t, "ok", r.call("GET "+server.URL))
	assert.Contains(t, r.log.String(), "OnRetry")

	var metrics metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &metrics))
	for _, name := range []string{"holdfast.client", "holdfast.server"} {
		assert.Contains(t, r.page(), name)
		assert.Contains(t, fmt.Sprint(metrics), name)
	}
}

func TestABadFileFailsOpen(t *testing.T) {
	path := t.TempDir() + "/holdfast.yaml"
	_, err := holdfast.Open(t.Context(), holdfast.Options{File: path, Logger: slog.New(slog.DiscardHandler)})
	require.ErrorContains(t, err, "holdfast.yaml")
	write(t, path, "clients: {users/: {pipeline: nothing}}")
	_, err = holdfast.Open(t.Context(), holdfast.Options{File: path, Logger: slog.New(slog.DiscardHandler)})
	_, isFileError := errors.AsType[*registry.FileError](err)
	assert.True(t, isFileError, err)
}

func TestEachCallGetsThePipelineOfItsPattern(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := answering(http.StatusNotFound)
		r := open(t, base, `
pipelines:
  twice: [retry: {max_retry_attempts: 1, should_handle: {statuses: [404]}}]
  thrice: [retry: {max_retry_attempts: 2, should_handle: {statuses: [4xx]}}]
clients:
  "POST API.example.com/v1/search": {pipeline: twice, idempotent: true}
  "POST api.example.com/v1/orders/": {pipeline: twice, idempotent: true}
  api.example.com/: {pipeline: thrice}
  "PUT api.example.com/merges/{id}": {pipeline: thrice, idempotent: false}
  api.example.com:8443/: {pipeline: twice}
  "[::1]/": {pipeline: twice}
`)
		for line, sends := range map[string]int{
			"POST https://api.example.com/v1/search?q=1": 2, "POST https://api.example.com//v1/./search": 2, "POST https://api.example.com/v1/orders/7": 2,
			"POST https://api.example.com/v1/orders/%2e%2e/pay": 1, "POST https://api.example.com/v1/orders": 1, "GET https://api.example.com/v1/orders": 3, "GET https://Api.Example.com": 3,
			"PUT https://api.example.com/merges/7": 1, "PUT https://api.example.com/other": 3, "GET https://api.example.com:8443/x": 2,
			"GET https://api.example.com:9/x": 3, "GET http://[::1]:80/": 2, "GET https://other.example.com/": 1,
		} {
			r.call(line)
			assert.Len(t, base.take(), sends, line)
		}
	})
}

func TestEachEndpointGetsItsOwnSecretAndQuota(t *testing.T) {
	t.Setenv("KEY_A", "secret-a\n")
	t.Setenv("KEY_B", "secret-b")
	synctest.Test(t, func(t *testing.T) {
		base := new(backends)
		text := usersAt(
			`name: "http://a.test", headers: {X-Api-Key: {env: KEY_A}}, quota: {requests: {limit: 2, period: 1h}}`,
			`name: "http://b.test", tier: 1, headers: {Authorization: {env: KEY_B, prefix: "Bearer "}, X-Version: 2}`,
		)
		r := open(t, base, text)
		r.call("GET http://users:8080/")
		r.load(text)
		r.call("GET http://users/")
		r.call("POST http://users/")
		var got []string
		for _, req := range base.take() {
			got = append(got, fmt.Sprint(req.URL.Host, " ", req.Header))
		}
		a := "a.test map[X-Api-Key:[secret-a]]"
		assert.Equal(t, []string{a, a, "b.test map[Authorization:[Bearer secret-b] X-Version:[2]]"}, got)
		assert.NotContains(t, r.page()+r.log.String(), "secret-")
	})
}

func TestAnEndpointsQuotaFollowsWhatItSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, &backends{handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Ratelimit-Remaining", "0")
			w.Header().Set("X-Ratelimit-Reset", "30")
		}}, "clients: {users/: {pipeline: users}}\n"+
			`pipelines: {users: [balancer: {endpoints: [{name: "http://a.test", quota: {requests: {}}}, {name: "http://b.test", tier: 1}]}]}`)
		assert.Equal(t, []string{"a.test", "b.test"}, []string{r.call("GET http://users/"), r.call("GET http://users/")})
		time.Sleep(time.Minute)
		assert.Equal(t, "a.test", r.call("GET http://users/"))
	})
}

func TestAClientsHeadersStayWithItsHost(t *testing.T) {
	t.Setenv("TOKEN", "secret")
	base := &backends{handler: func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Host == "api.test" {
			http.Redirect(w, req, "http://cdn.test/", http.StatusFound)
		}
	}}
	open(t, base, "clients: {api.test/: {headers: {X-Token: {env: TOKEN}}}}").call("GET http://api.test/")
	sent := base.take()
	require.Len(t, sent, 2)
	assert.Equal(t, []string{"secret", ""}, []string{sent[0].Header.Get("X-Token"), sent[1].Header.Get("X-Token")})
}

func TestARedirectStaysWithItsEndpointWhateverPatternItMatches(t *testing.T) {
	r := open(t, &backends{handler: func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			http.Redirect(w, req, "/result", http.StatusSeeOther)
		}
	}}, strings.Replace(usersAt(`name: "http://a.test"`), "users/:", `"POST users/":`, 1))
	assert.Equal(t, "a.test", r.call("POST http://users/jobs"))
}

func TestNoRequestMeetsHalfOfAChange(t *testing.T) {
	loads := 50
	if testing.Short() {
		loads = 8
	}
	for name, fileFor := range map[string]func(host string, load int) string{
		"an endpoint's header": func(host string, _ int) string {
			return usersAt(`name: "http://` + host + `", headers: {X-For: ` + host + `}`)
		},
		"a client's header": func(host string, _ int) string {
			return strings.Replace(servedBy(host), "users}", "users, headers: {X-For: "+host+"}}", 1)
		},
		"a hold on a new pipeline": func(host string, load int) string {
			text := usersAt(`name: "http://held.test"`, `name: "http://`+host+`", tier: 1, headers: {X-For: `+host+`}`) +
				`holds: [{action: drain, pipeline: users, key: "http://held.test", until: 2100-01-01T00:00:00Z, note: n}]`
			return strings.NewReplacer("pipeline: users", fmt.Sprint("pipeline: p", load), "{users:", fmt.Sprint("{p", load, ":")).Replace(text)
		},
	} {
		var wrong atomic.Int32
		r := open(t, &backends{handler: func(_ http.ResponseWriter, req *http.Request) {
			if req.Header.Get("X-For") != req.URL.Host {
				wrong.Add(1)
			}
		}}, fileFor("a.test", -1))
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 10 * loads {
					assert.Regexp(t, `^.\.test$`, r.call("GET http://users/"))
				}
			})
		}
		for i := range loads {
			r.load(fileFor([]string{"b.test", "a.test"}[i%2], i))
		}
		wg.Wait()
		assert.Zero(t, wrong.Load(), name)
	}
}

func TestARetryAcrossALoadTakesNoCredentialToANewProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := answering(http.StatusBadGateway)
		r := open(t, base, strings.Replace(servedBy("a.test"), "users}", "users, share_credentials: true}", 1))
		time.AfterFunc(time.Millisecond, func() { r.load(servedBy("b.test")) })
		r.call("GET http://users/?access_token=secret")
		for _, req := range base.take() {
			assert.Equal(t, "a.test", req.URL.Host)
		}
	})
}

func TestAServiceCannotLoseItsPool(t *testing.T) {
	r := open(t, new(backends), servedBy("a.test"))
	write(t, r.path, "clients: {users/: {pipeline: users}}\npipelines: {users: [standard: {}]}")
	require.ErrorContains(t, r.Registry().LoadFile(t.Context(), r.path), "has lost its pool")
	assert.Equal(t, "a.test", r.call("GET http://users/"))
}

func TestConnectionsOutlastLoadsAndEndWithClose(t *testing.T) {
	var opened, closed atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { _, _ = fmt.Fprint(w, req.TLS.ServerName) }))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if count := map[http.ConnState]*atomic.Int32{http.StateNew: &opened, http.StateClosed: &closed}[state]; count != nil {
			count.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	text := usersAt(`name: "` + server.URL + `", headers: {Host: example.com}`)
	r := open(t, server.Client().Transport, text)
	for range 5 {
		assert.Equal(t, "example.com", r.call("GET http://users/"))
		r.load(text)
	}
	require.NoError(t, r.Close())
	assert.EqualValues(t, 1, opened.Load())
	assert.Eventually(t, func() bool { return closed.Load() == 1 }, time.Minute, time.Millisecond)
}

func TestTheServerFollowsItsSection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, nil, `
pipelines:
  inbound: [rate_limiter: {limit: 1, period: 1h, key: {header: X-Api-Key}}]
server:
  pipeline: inbound
  trusted_networks: [10.0.0.0/8]
  routes:
    "GET /ping": {exempt: true}
    /reports/: {priority: sheddable}
`)
		handler := r.Wrap(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { _, _ = fmt.Fprint(w, priority.Of(req.Context())) }))
		serve := func(path, key, from string) string {
			w, req := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
			req.Header, req.RemoteAddr = http.Header{"X-Api-Key": {key}, "Holdfast-Priority": {"critical"}}, from+":1"
			handler.ServeHTTP(w, req)
			return strings.TrimSpace(w.Body.String())
		}
		assert.Equal(t, "normal", serve("/", "secret-ann", "192.0.2.1"))
		assert.Equal(t, "Too Many Requests", serve("/", "secret-ann", "192.0.2.1"))
		assert.Equal(t, "normal", serve("/ping", "secret-ann", "192.0.2.1"))
		assert.Equal(t, "sheddable", serve("/reports/1", "secret-bob", "192.0.2.1"))
		assert.Equal(t, "critical", serve("/reports/1", "secret-eve", "10.1.2.3"))
		assert.NotContains(t, r.page()+r.log.String(), "secret-")

		r.load("pipelines: {}")
		assert.Equal(t, "normal", serve("/", "secret-ann", "192.0.2.1"))
	})
}

func TestANamedPipelineFollowsTheFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, nil, "pipelines: {jobs: []}")
		p, err := holdfast.Pipeline[int](r.Service, "jobs")
		require.NoError(t, err)
		r.load("pipelines: {jobs: [retry: {}]}")
		calls := 0
		_, err = p.Execute(t.Context(), func(context.Context) (int, error) { calls++; return 0, assert.AnError })
		require.ErrorIs(t, err, assert.AnError)
		assert.Equal(t, 4, calls)
		_, err = holdfast.Pipeline[int](r.Service, "other")
		assert.ErrorContains(t, err, ", jobs")
	})
}

func TestCodeFeedsAPoolThroughLoads(t *testing.T) {
	const text = "clients: {users/: {pipeline: users}}\npipelines: {users: [standard: {pool: {from_code: true}}]}"
	r := open(t, new(backends), text)
	require.NoError(t, r.Registry().Feed(t.Context(), "users", []balancer.Endpoint{{Name: "http://a.test"}}))
	require.ErrorContains(t, r.Registry().Feed(t.Context(), "users", []balancer.Endpoint{{Name: "b.test"}}), "Endpoints[0].Name is not a base URL")
	r.load(text)
	assert.Equal(t, "a.test", r.call("GET http://users/"))
}
