package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

var errBaseNoResponse = errors.New("resilienthttp: the base transport returned neither a response nor an error")

// call is the state of one RoundTrip, shared by its attempts. It is also the
// context of the execution, which saves an allocation.
type call struct {
	context.Context
	transport  *Transport
	req        *http.Request
	host       string
	propagates bool
	guard      *guard      // nil if the request may be sent any number of times
	bodyTaken  atomic.Bool // an attempt has req.Body, and so the duty to close it
}

type callKey struct{}

func newCall(t *Transport, req *http.Request) *call {
	c := &call{Context: req.Context(), transport: t, req: req, host: hostKey(req.URL)}
	if !idempotent(req) || oneShot(req) {
		c.guard = newGuard()
	}
	return c
}

func (c *call) Value(key any) any {
	if _, ok := key.(callKey); ok {
		return c
	}
	return c.Context.Value(key)
}

// String keeps fmt from printing the fields, which other attempts change.
func (c *call) String() string { return pipeline.Context{Context: c.Context}.String() + ".WithRequest" }

// finish closes what nobody took, however RoundTrip ends.
func (c *call) finish() {
	if c.req.Body != nil && !c.bodyTaken.Swap(true) {
		closeBody(c.req.Body)
	}
	if c.guard != nil {
		c.guard.finished.Store(true)
		c.transport.drainer.drain(c.guard.take()) //nolint:bodyclose // drain closes it
	}
}

// attempt is the pipeline's operation.
func (c *call) attempt(ctx context.Context) (*http.Response, error) {
	if c.guard != nil {
		return c.attemptOnce(ctx)
	}
	resp, err := c.send(ctx, nil)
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
	var w *connTrace
	if !oneShot(c.req) { // A one-shot body is closed even if it was never sent.
		w = new(connTrace)
	}
	resp, err := c.send(ctx, w)
	if err != nil && w.neverSent() && !c.final(ctx, nil, err) {
		pipeline.SetRepeatable(ctx, true)
		c.guard.reopen()
	} else if err != nil {
		c.guard.failure.Store(new(err))
	}
	return resp, err
}

// final reports whether an outcome rules out a retry or a hedge, whatever the
// pipeline's predicates say.
func (c *call) final(ctx context.Context, resp *http.Response, err error) bool {
	if err == nil {
		wait, ok := retryAfter(ctx, resp.Header)
		return ok && wait > c.transport.maxRetryAfter || forbidsRetry(resp.Header)
	}
	return c.canceledByChannel() || permanent(err)
}

func (c *call) canceledByChannel() bool {
	select {
	case <-c.req.Cancel: //nolint:staticcheck // http.Client.Timeout still closes it
		return true
	default:
		return false
	}
}

// showClientTimeout returns the context's error in place of err if [http.Client.Timeout] ended
// the attempt. That closes the request's Cancel channel as its deadline passes, and if the
// channel wins the race, err says only "request canceled".
func (c *call) showClientTimeout(ctx context.Context, err error) error {
	if deadline, ok := c.Deadline(); !ok || !c.canceledByChannel() || time.Now().Before(deadline) {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// send makes one round trip, watched by w unless that is nil.
func (c *call) send(ctx context.Context, w *connTrace) (*http.Response, error) {
	header := c.header(ctx)
	return pipeline.Outlive(ctx, func(ctx context.Context, release context.CancelFunc) (*http.Response, error) {
		req := c.req.WithContext(w.watch(ctx))
		req.Header = header
		var err error
		if req.Body, err = c.nextBody(); err != nil {
			return nil, err
		}
		resp, err := roundTrip(c.transport.base, req)
		if err != nil {
			return nil, c.showClientTimeout(ctx, err)
		}
		if resp.Request == nil || resp.Request.URL == req.URL {
			resp.Request = c.req // not a copy, whose context ends with the body
		}
		resp.Body = wrap(resp.Body, body{ctx: ctx, release: release, guard: c.guard, uploading: hasBody(req)})
		return resp, nil
	})
}

// header returns what an attempt sends, which leaves the caller's own header as it is.
func (c *call) header(ctx context.Context) http.Header {
	h := c.req.Header
	if c.guard != nil {
		h = hideBlankKeys(h)
	}
	if c.propagates {
		return withPrivate(ctx, h)
	}
	h, _ = withoutPrivate(h)
	return h
}

// nextBody returns the request's own body first, and then new ones.
func (c *call) nextBody() (io.ReadCloser, error) {
	if !hasBody(c.req) || !c.bodyTaken.Swap(true) {
		return c.req.Body, nil
	}
	b, err := c.req.GetBody()
	if err == nil && b == nil {
		err = errors.New("it returned no body")
	}
	if err != nil {
		return nil, &getBodyError{err}
	}
	return b, nil
}

// getBodyError is a rejection: it says nothing of the server, so it must not win
// a hedge or open a circuit.
type getBodyError struct{ err error }

func (e *getBodyError) Error() string {
	return fmt.Sprintf("resilienthttp: GetBody failed: %v", e.err)
}
func (e *getBodyError) Unwrap() []error { return []error{e.err, outcome.ErrRejected} }

// roundTrip returns either a response or an error, even if base does not.
func roundTrip(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	returned := false
	defer func() {
		if !returned {
			closeBody(req.Body)
		}
	}()
	resp, err := base.RoundTrip(req)
	returned = true
	switch {
	case err == nil && resp == nil:
		return nil, errBaseNoResponse
	case err != nil && resp != nil:
		closeBody(resp.Body)
		return nil, err
	}
	return resp, err
}
