package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// receive makes the base transport's response into the result of the attempt, or closes it.
// Release ends ctx.
func (c *call) receive(ctx context.Context, release context.CancelFunc, resp *http.Response, route *route, s *sending) (*http.Response, error) {
	kept := false
	defer func() {
		if !kept {
			closeBody(resp.Body)
		}
	}()
	if q := c.transport.quotas; q != nil {
		q.feed(ctx, resp)
	}
	if err := c.watchBody(ctx, release, resp, &s.sendTrace); err != nil {
		return nil, err
	}
	b := &s.body
	*b = body{ctx: ctx, release: release, call: c, uploading: hasBody(c.req)}
	if c.holds != nil && !bodiless(c.req, resp) {
		b.hold = c.holds.add(ctx, resp)
	}
	if route != nil || c.transport.quotas != nil || b.hold != nil {
		answer := c.newAnswerContext(ctx, b.hold)
		resp.Request = resp.Request.WithContext(answer)
		if route != nil {
			route.translate(ctx, resp, c)
		}
		answer.request = resp.Request
	}
	resp.Body, kept = wrap(resp.Body, b), true
	return resp, nil
}

// watchBody applies IdleTimeout and AwaitFirstByte to resp. Neither is for the connection that a
// 101 hands over, whose protocol says who speaks first and what silence means.
func (c *call) watchBody(ctx context.Context, release context.CancelFunc, resp *http.Response, trace *sendTrace) error {
	t := c.transport
	await := t.awaitFirstByte && c.expectsFirstByte(resp, trace)
	if !await && t.idleTimeout == 0 || resp.Body == nil || resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	resp.Body = &closedOnce{Reader: resp.Body, close: sync.OnceValue(resp.Body.Close)}
	if t.idleTimeout > 0 {
		resp.Body = newIdleBody(ctx, release, resp.Body, t.idleTimeout)
	}
	if await {
		peeked, err := awaitFirstByte(ctx, resp.Body)
		if err != nil {
			trace.reachedServer()
			return c.showClientTimeout(ctx, err)
		}
		resp.Body = peeked
	}
	return nil
}

// bodiless reports whether resp has nothing to read. Callers often leave such a body unclosed.
func bodiless(req *http.Request, resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusNoContent, http.StatusResetContent, http.StatusNotModified:
		return true
	}
	// Over HTTP/1 an empty body is NoBody, so a length of 0 there is one that Base left unset.
	return resp.Body == nil || resp.Body == http.NoBody || req.Method == http.MethodHead || resp.ContentLength == 0 && resp.ProtoMajor >= 2
}

// closedOnce is a body that a timer and the caller may both close.
type closedOnce struct {
	io.Reader
	close func() error
}

func (b *closedOnce) Close() error { return b.close() }
