package resilienthttp

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/route"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// call is the state of one RoundTrip, shared by its attempts. It is also the
// context of the execution, which saves an allocation.
type call struct {
	context.Context                 // that of req
	values          context.Context // adds the route and the rest to that, but never changes when it ends
	transport       *Transport
	req             *http.Request
	url             *url.URL // that of req, or where its redirect really leads
	hop             hop
	spool           *spool // has the body of req, if that has no GetBody
	host            string
	routed          pipeline.Routed
	outbound        limiter.Outbound
	unsure          *protocol.Routes // nil unless they want to know the answer
	service         *service         // nil unless the host is one of Options.Services
	sends           protocol.Call
	copies          copies
	leases          *openLeases // nil without Options.HoldPermits
	propagates      bool
	bodyTaken       atomic.Bool // an attempt has req.Body, and so the duty to close it
	finished        atomic.Bool // RoundTrip has returned
	first           sending
	firstTaken      atomic.Bool
	// unresumable says that the call would resume a download, but its pipeline has no retry to allow that.
	unresumable atomic.Bool

	// These are the outcome of a send that cannot be repeated, for when the pipeline ends on a refusal.
	failure   atomic.Pointer[error]
	discarded atomic.Pointer[http.Response]
}

// sending is what one send needs, in one allocation. The first is part of its call.
type sending struct {
	sendTrace
	number int // of the earlier sends since the last good answer
	to     destination
	req    http.Request
	body   body
	lease  pipeline.Lease
}

func (c *call) newSending() *sending {
	if c.firstTaken.Swap(true) {
		return new(sending)
	}
	return &c.first
}

type callKey struct{}

func newCall(t *Transport, req *http.Request, h hop) *call {
	c := &call{Context: req.Context(), values: req.Context(), transport: t, req: req, url: cmp.Or(h.url, req.URL), hop: h}
	if req.Response != nil { // A drain must not refuse the redirect of a request that has been sent.
		c.values = pipeline.Underway(c.values)
	}
	host := t.hosts.of(c.url)
	c.host, c.service = host.key, t.services.find(c.url)
	if h.via != nil {
		c.service = h.owner.service // It may be another transport's, if a program picks one for each request.
	} else if h.owner != nil && route.HostKey(c.url) == route.HostKey(h.owner.requested) {
		c.service = nil // One endpoint has named another, whose host is also the service's.
	}
	if c.service != nil && pipeline.ChoiceOf(c.values) != nil {
		// The choice of a balancer around the client is not one of this service's endpoints.
		c.values = pipeline.From(c.values).WithChoice(nil)
	}
	c.sends = protocol.Call{Caller: c.values, Safety: c.safetyOf(req), Alone: oneShot(req), MaxWait: t.maxRetryAfter, Pooled: c.service != nil}
	// A file is best left as it is, for net/http to send with no copy, unless its repeat has a use.
	if _, isFile := req.Body.(*os.File); c.sends.Alone && (!isFile || c.service != nil || t.opts.MaxReplayBytes > 0) {
		c.spool = &spool{source: req.Body, limit: t.opts.MaxReplayBytes}
	}
	if c.sendsOnce() || c.service != nil && c.sends.Safety == protocol.Keyed {
		c.values = pipeline.WithWrite(c.values)
	}
	if t.opts.HoldPermits {
		c.leases = new(openLeases)
	}
	if pipeline.Route(c.values) == "" {
		c.deriveRoute(host.routes)
	}
	c.values = c.meter()
	return c
}

// deriveRoute ignores the request's Pattern, which a proxy has copied from the request that it serves.
func (c *call) deriveRoute(routes *protocol.Routes) {
	route, unsure := routes.Name(methodAndPath(c.req))
	c.routed = pipeline.Routed{Context: c.values, Route: route}
	c.values = &c.routed
	if unsure {
		c.unsure = routes
	}
}

// learnRoute takes the call's response, or nil if it has none.
func (c *call) learnRoute(resp *http.Response) {
	if c.unsure != nil && (resp == nil || !unknownPath(resp.StatusCode)) {
		c.unsure.Learn(methodAndPath(c.req))
	}
}

// Value hides the permission to repeat, which is not for a request that Base or a hook makes for itself.
func (c *call) Value(key any) any {
	switch key.(type) {
	case callKey:
		return c
	case idempotentKey:
		return nil
	}
	return c.values.Value(key)
}

// String keeps fmt from printing the fields, which other attempts change.
func (c *call) String() string { return pipeline.Context{Context: c.values}.String() + ".WithRequest" }

// finish closes what nobody took, however RoundTrip ends.
func (c *call) finish() {
	defer c.leases.release()
	if c.spool != nil {
		c.spool.finish()
	} else if c.req.Body != nil && !c.bodyTaken.Swap(true) {
		closeBody(c.req.Body)
	}
	c.finished.Store(true)
	c.transport.drainer.drain(c.discarded.Swap(nil)) //nolint:bodyclose // drain closes it
}

// attempt is the pipeline's operation.
func (c *call) attempt(ctx context.Context) (resp *http.Response, err error) {
	if c.hop.broke != nil {
		if _, untaken := pipeline.From(ctx).TakeResumed(); untaken != nil || c.unresumable.Load() {
			c.unresumable.Store(true)
			return nil, errNoRetry
		}
	}
	refusal := c.sends.Send(ctx, func(number int) (r protocol.Report) {
		sendCtx, s := ctx, c.newSending()
		s.number = number
		if at := pipeline.From(ctx); at.Attempt() != c.hop.sends+number { // Tracing takes this for the count of resends.
			sendCtx = at.WithAttempt(c.hop.sends + number)
		}
		if isWrite(c.req) && c.sends.Safety != protocol.Unsafe {
			resp, r, err = c.sendCopy(sendCtx, s) //nolint:bodyclose // It is returned.
		} else {
			resp, err = c.send(sendCtx, s) //nolint:bodyclose // It is returned.
			r = c.report(ctx, &s.sendTrace, resp, err)
		}
		c.outbound.Tried(err == nil || r.Delivery != protocol.Unsent)
		return r
	})
	if refusal != nil {
		return nil, refusal
	}
	isRest := c.hop.broke != nil && err == nil && succeeded(resp)
	if isRest { // The pipeline has judged this response by its start already.
		pipeline.LimitRepeats(ctx, pipeline.RepeatByCaller, "the response is the rest of a download")
	}
	if isRest || c.sendsOnce() && !pipeline.From(ctx).Repeatable() {
		c.keepOutcome(resp, err)
	}
	return resp, err
}

// keepOutcome keeps the outcome of a send that cannot be repeated, even if a strategy drops it.
func (c *call) keepOutcome(resp *http.Response, err error) {
	if err != nil {
		c.failure.Store(new(err))
		return
	}
	if resp.Body == http.NoBody {
		resp.Body = &body{ReadCloser: http.NoBody, ctx: c, release: func() {}, call: c}
	}
	ownBody(resp).onlyAnswer = true
}

func (c *call) canceledByChannel() bool {
	select {
	case <-c.req.Cancel: //nolint:staticcheck // http.Client.Timeout still closes it
		return true
	default:
		return false
	}
}
