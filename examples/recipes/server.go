package recipes

import (
	"net/http"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

// protect returns mux behind an adaptive limit, which health checks bypass.
func protect(mux http.Handler) (http.Handler, error) {
	opts := resilienthttp.ServerDefaults()
	opts.Exempt = func(r *http.Request) bool { return r.URL.Path == "/healthz" }
	shed, err := resilienthttp.NewMiddleware(opts)
	if err != nil {
		return nil, err
	}
	return shed(mux), nil
}
