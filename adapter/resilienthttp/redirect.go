package resilienthttp

import (
	"net/http"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

const reasonRedirected = "one endpoint has redirected the request, and the others would not know its key"

// redirectedBy returns the endpoint of the call's own service that has redirected this keyed write, or "".
// An earlier send may have taken effect there, so the write must go to no other.
func (c *call) redirectedBy() string {
	if c.service == nil || c.sends.Safety != protocol.Keyed {
		return ""
	}
	from := answerOf(c.req.Response).request
	if from == nil || c.transport.services.find(from.URL) != c.service {
		return ""
	}
	return balancer.Chosen(from.Context())
}

// executeAt runs the service's pipeline with its balancer tied to one endpoint.
//
//nolint:bodyclose // The response is returned.
func (c *call) executeAt(endpoint string) (*http.Response, error) {
	stay := func(ctx pipeline.Context, next pipeline.Next[*http.Response]) outcome.Outcome[*http.Response] {
		lift := pipeline.LimitRepeats(ctx.WithChoice(&pipeline.Choice{Endpoint: endpoint}), pipeline.RepeatSameEndpoint, reasonRedirected)
		defer lift()
		return next.Call(ctx)
	}
	p, err := pipeline.New(pipeline.Options{}, pipeline.StrategyFunc[*http.Response](stay), c.service.pipeline.AsStrategy())
	if err != nil {
		return nil, err
	}
	return c.transport.adopt(p).Execute(c, c.attempt)
}
