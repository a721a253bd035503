package scenarios

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/limiter"
)

const serviceHost = "service.test"

// newRequest returns the GET that stands for the simulated request of ctx.
func newRequest(ctx context.Context) *http.Request {
	r := http.Request{Method: http.MethodGet, Host: serviceHost, URL: &url.URL{Scheme: "http", Host: serviceHost, Path: simulate.Path(ctx)}}
	return r.WithContext(ctx)
}

// holdfastMiddleware is the adaptive limit behind the HTTP middleware. Its handler answers a failed call
// with a 500, and flushes when a stream begins.
func holdfastMiddleware(simulate.Setup) (simulate.ExecuteFunc, error) {
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Limiter: newAdaptive()})
	return func(ctx context.Context, op func(context.Context) error) error {
		err := limiter.ErrAtCapacity
		shed(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			err = op(r.Context())
			if err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			} else if follow := simulate.Stream(ctx); follow != nil {
				_ = http.NewResponseController(w).Flush()
				err = follow(r.Context())
			}
		})).ServeHTTP(new(httptest.ResponseRecorder), newRequest(ctx))
		return err
	}, err
}
