package recipes

import (
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// newMetered returns a transport for one API that allows 600 requests a minute.
//
//nolint:bodyclose // *http.Response is only a type argument
func newMetered() (*resilienthttp.Transport, error) {
	rate := limiter.NewRate(limiter.RateOptions{Limit: 600, Period: time.Minute, Burst: 1, MaxQueue: 100})
	stack := resilienthttp.StandardDefaults()
	stack.Limiter, stack.TotalTimeout = rate, 2*time.Minute
	return resilienthttp.NewTransport(resilienthttp.Options{
		Standard: &stack, Quotas: &resilienthttp.Quotas{Requests: rate},
	})
}
