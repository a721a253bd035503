package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/route"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

var errNoBalancer = outcome.Mark(errors.New("resilienthttp: the Pipeline of a Service has no balancer"), outcome.KindCallerFault)

type cachedRoute struct {
	once  sync.Once
	route *route.Route
	err   error
}

// route returns the route to the endpoint of an attempt, or nil if s is nil.
func (s *service) route(ctx context.Context) (*route.Route, error) {
	if s == nil {
		return nil, nil
	}
	name := balancer.Chosen(ctx)
	if name == "" {
		return nil, errNoBalancer
	}
	entry := s.routes.UseOwn(name, stack.MaxEndpoints, nil)
	defer entry.Done()
	cached := &entry.State
	cached.once.Do(func() {
		cached.route, cached.err = route.New(name, s.headers[route.SameBase(name)])
		if cached.err != nil {
			cached.err = fmt.Errorf("resilienthttp: the name of an endpoint %w", cached.err)
		}
	})
	return cached.route, cached.err
}

// givesCredentials reports whether the endpoint may see what was meant for the request's own host.
func (c *call) givesCredentials(r *route.Route) bool {
	return c.service.shareCredentials || r.Host == c.host
}

// translate makes resp read as an answer of the service, which is where the client takes it to come from.
// It returns a Location on the endpoint's host that is outside the base URL, or "".
func (c *call) translate(ctx context.Context, resp *http.Response, r *route.Route) (outside string) {
	if resp.StatusCode >= http.StatusBadRequest {
		pipeline.ChoiceOf(ctx).IgnoreLatency() // An endpoint that is set up wrongly says 404 very quickly.
	}
	if !c.givesCredentials(r) {
		delete(resp.Header, "Set-Cookie")
	}
	if location := soleValue(resp.Header, "Location"); location != "" {
		return r.Relocate(resp, location, c.req)
	}
	return ""
}

// leavesService reports whether req follows a redirect to an endpoint's host, outside its base URL.
// If that host is also the service's, the request must not be given the prefix again.
func leavesService(req *http.Request) bool {
	outside := answerOf(req.Response).outside
	return outside != "" && outside == req.URL.String()
}
