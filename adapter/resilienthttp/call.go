package resilienthttp

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/failover"
	"github.com/holdfast/holdfast/pipeline"
)

// call is the state of one RoundTrip, shared by its attempts. It is also the
// context of the execution, which saves an allocation.
type call struct {
	context.Context
	transport  *Transport
	req        *http.Request
	host       string
	service    *service // nil unless the host is one of Options.Services
	propagates bool
	guard      *guard      // nil if the request may be sent any number of times
	holds      *openHolds  // nil without Options.HoldPermits
	bodyTaken  atomic.Bool // an attempt has req.Body, and so the duty to close it
	finished   atomic.Bool // RoundTrip has returned
	sends      atomic.Int32
	copies     copies
	first      sending
	firstTaken atomic.Bool
}

// sending is what one send needs, in one allocation. The first is part of its call.
type sending struct {
	sendTrace
	req  http.Request
	body body
}

func (c *call) newSending() *sending {
	if c.firstTaken.Swap(true) {
		return new(sending)
	}
	return &c.first
}

type callKey struct{}

func newCall(t *Transport, req *http.Request) *call {
	c := &call{Context: req.Context(), transport: t, req: req, host: t.hostKeys.of(req.URL)}
	if !idempotent(req) || oneShot(req) {
		c.guard = newGuard()
	}
	if t.holdPermits {
		c.holds = new(openHolds)
	}
	return c
}

func (c *call) Value(key any) any {
	switch key.(type) {
	case callKey:
		return c
	case failover.AttemptKey:
		if c.service != nil { // The choice of a balancer around the client is not one of this service's endpoints.
			return nil
		}
		return c.outerChoice()
	}
	return c.Context.Value(key)
}

// String keeps fmt from printing the fields, which other attempts change.
func (c *call) String() string { return pipeline.Context{Context: c.Context}.String() + ".WithRequest" }

// finish closes what nobody took, however RoundTrip ends.
func (c *call) finish() {
	defer c.holds.release()
	if c.req.Body != nil && !c.bodyTaken.Swap(true) {
		closeBody(c.req.Body)
	}
	c.finished.Store(true)
	if c.guard != nil {
		c.transport.drainer.drain(c.guard.take()) //nolint:bodyclose // drain closes it
	}
}

// attempt is the pipeline's operation.
func (c *call) attempt(ctx context.Context) (*http.Response, error) {
	if c.guard != nil {
		return c.attemptOnce(ctx)
	}
	send := c.send
	if isWrite(c.req) {
		send = c.sendCopy
	}
	resp, err := send(ctx, c.newSending())
	if c.final(ctx, resp, err) {
		pipeline.StopRetries(ctx)
	}
	if b := ownBody(resp); b != nil && b.ctx.Err() != nil && c.Err() == nil {
		// The attempt ended as the headers arrived, and took the body with it.
		cause := context.Cause(b.ctx)
		closeBody(b)
		return nil, cause
	}
	return resp, err
}

// attemptOnce is attempt for a request that must reach the server at most once.
func (c *call) attemptOnce(ctx context.Context) (*http.Response, error) {
	if !c.guard.enter(ctx) {
		return nil, errRepeated
	}
	defer c.guard.leave()
	pipeline.SetRepeatable(ctx, false)
	trace := c.newSending()
	resp, err := c.send(ctx, trace)
	// A one-shot body is closed even if it was never sent.
	unprocessed := err != nil && trace.neverSent() || err == nil && resp.StatusCode == http.StatusTooManyRequests && c.transport.repeatAfter429
	switch {
	case unprocessed && !oneShot(c.req) && !c.final(ctx, resp, err):
		pipeline.SetRepeatable(ctx, true)
		c.guard.reopen()
	case err != nil:
		c.guard.failure.Store(new(err))
	default:
		markOnlyAnswer(resp, c)
	}
	return resp, err
}

// final reports whether an outcome rules out a retry or a hedge, whatever the
// pipeline's predicates say.
func (c *call) final(ctx context.Context, resp *http.Response, err error) bool {
	if err == nil {
		wait, ok := retryAfter(ctx, resp.Header)
		return ok && wait > c.transport.maxRetryAfter && !c.hasAlternative(ctx) || forbidsRetry(resp.Header)
	}
	return c.canceledByChannel() || holds[*getBodyError](err) || errors.Is(err, errBaseNoResponse)
}

// hasAlternative reports whether another attempt could go to another endpoint.
func (c *call) hasAlternative(ctx context.Context) bool {
	a := failover.Of(ctx)
	return c.service != nil && a != nil && a.HasAlternative()
}

func (c *call) canceledByChannel() bool {
	select {
	case <-c.req.Cancel: //nolint:staticcheck // http.Client.Timeout still closes it
		return true
	default:
		return false
	}
}
