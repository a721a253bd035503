package recipes

import (
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// newFailover returns a transport that sends requests for the host "users" to one of two base URLs.
//
//nolint:bodyclose // *http.Response is only a type argument
func newFailover(primary, standby string) (*resilienthttp.Transport, error) {
	pool := balancer.NewPool(balancer.PoolOptions{
		Endpoints: []balancer.Endpoint{{Name: primary}, {Name: standby, Tier: 1}},
	})
	stack := resilienthttp.StandardDefaults()
	stack.AttemptTimeout = time.Second
	return resilienthttp.NewTransport(resilienthttp.Options{
		Standard: &stack,
		Services: map[string]resilienthttp.Service{"users": {Pool: pool, ShareCredentials: true}},
	})
}
