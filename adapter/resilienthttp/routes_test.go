package resilienthttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// routeLog is a listener that keeps the route and the operation key of the latest execution.
type routeLog struct{ route, key string }

func (l *routeLog) Handle(ctx context.Context, e telemetry.Event) {
	l.route, l.key = pipeline.Route(ctx), e.OperationKey
}

func (l *routeLog) middleware(t *testing.T, lim limiter.Limiter) resilienthttp.Middleware {
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Limiter: lim, Listeners: []telemetry.Listener{l}})
	require.NoError(t, err)
	return shed
}

// letters spells n with no digit.
func letters(n int) string { return fmt.Sprintf("%c%c%c", 'a'+n%26, 'a'+n/26%26, 'a'+n/676%26) }

func TestTheTransportDerivesARouteThatLabelsNothing(t *testing.T) {
	var got routeLog
	s := loopback(t, false, failing(0))
	rt := newTransport(t, options{Base: s.base, Listeners: []telemetry.Listener{&got}})
	req := get(t, s.url+"/orders/1234?key=secret")
	for want, ctx := range map[routeLog]context.Context{
		{"GET /orders/*", ""}: t.Context(),
		{"mine", "mine"}:      pipeline.WithOperationKey(t.Context(), "mine"),
		{"mine", ""}:          pipeline.WithRoute(t.Context(), "mine"),
	} {
		mustFetch(t, rt, req.WithContext(ctx))
		assert.Equal(t, want, got)
	}
}

func TestEachHostHasItsOwnRoutes(t *testing.T) {
	var got routeLog
	rt := newTransport(t, options{Listeners: []telemetry.Listener{&got}, Base: baseFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK}, nil
	})})
	for n := range 200 {
		mustFetch(t, rt, get(t, "http://blobs.test/"+letters(n)))
	}
	assert.Equal(t, "GET /*", got.route)
	mustFetch(t, rt, get(t, "http://api.test/orders"))
	assert.Equal(t, "GET /orders", got.route)
	for range 20 {
		mustFetch(t, rt, get(t, "http://blobs.test/index"))
	}
	assert.Equal(t, "GET /index", got.route)
}

func TestTheMiddlewareTakesTheRouteFromAServeMux(t *testing.T) {
	var got routeLog
	shed := got.middleware(t, nil)
	plain, wrapping := http.NewServeMux(), http.NewServeMux()
	for _, pattern := range []string{"GET /users/{name}", "/api/"} {
		plain.HandleFunc(pattern, mwNothing)
		wrapping.Handle(pattern, shed(http.HandlerFunc(mwNothing)))
	}
	for _, c := range []struct {
		handler    http.Handler
		path, want string
	}{
		{shed(plain), "/users/ann", "GET /users/{name}"},
		{wrapping, "/users/ann", "GET /users/{name}"},
		{shed(plain), "/invented", "other"},
		{shed(plain), "/api/orders/7", "GET /api/orders/*"},
		{wrapping, "/api/orders/7", "GET /api/orders/*"},
		{shed(http.HandlerFunc(mwNothing)), "/orders/7?key=secret", "GET /orders/*"},
	} {
		c.handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil))
		assert.Equal(t, routeLog{route: c.want}, got, c.path)
	}
}

func TestPathsThatAreNotFoundEarnNoRoute(t *testing.T) {
	var got routeLog
	h := got.middleware(t, nil)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/orders" {
			http.NotFound(w, r)
		}
	}))
	visit := func(path string) string {
		for range 100 {
			h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		}
		return got.route
	}
	for n := range 100 {
		visit("/" + letters(n))
	}
	assert.Equal(t, "GET /*", visit("/invented"))
	assert.Equal(t, "GET /orders", visit("/orders"))
}

func TestAServersRouteIsNotThatOfItsHandlersCalls(t *testing.T) {
	backend := loopback(t, false, failing(0))
	keyed := limiter.NewRate(limiter.RateOptions{Limit: 100, Period: 1e9, Key: pipeline.Route, MaxKeys: 10})
	for _, key := range []string{"", "Serve"} {
		for _, lim := range []limiter.Limiter{nil, keyed} {
			var server, client routeLog
			proxy := httputil.NewSingleHostReverseProxy(get(t, backend.url+"/v2").URL)
			proxy.Transport = newTransport(t, options{Base: backend.base, Listeners: []telemetry.Listener{&client}})
			mux := http.NewServeMux()
			mux.Handle("/users/{id}", server.middleware(t, lim)(proxy))
			mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(pipeline.WithOperationKey(t.Context(), key), http.MethodGet, "/users/7", nil))
			assert.Equal(t, map[string]string{"": "/users/{id}", "Serve": "Serve"}[key], server.route)
			assert.Equal(t, routeLog{"GET /v2/users/*", key}, client)
		}
	}
}
