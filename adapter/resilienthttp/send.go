package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

var errBaseNoResponse = errors.New("resilienthttp: the base transport returned neither a response nor an error")

// send makes one round trip, which the trace of s watches.
func (c *call) send(ctx context.Context, s *sending) (*http.Response, error) {
	trace, header := &s.sendTrace, c.header(ctx)
	via, err := c.service.route(ctx)
	if err != nil {
		trace.reach(stepDial) // Nothing was sent, so another endpoint may be tried.
		return nil, err
	}
	resp, err := pipeline.Outlive(ctx, func(ctx context.Context, release context.CancelFunc) (*http.Response, error) {
		req := &s.req
		*req = *c.req.WithContext(trace.watch(ctx, c))
		req.Header = header
		if via != nil {
			via.Direct(req, c.givesCredentials(via))
			trace.host = via.Host
		}
		defer trace.leaveConn()
		var (
			resp *http.Response
			err  error
		)
		trace.retiring = c.transport.conns.TakeStalled(trace.host)
		if trace.retiring.Conn != nil {
			resp, err = c.sendPast(trace.retiring.Conn, req, trace)
		} else {
			resp, err = c.roundTrip(req, trace)
		}
		if err != nil && via != nil && trace.blamesEndpoint(err) {
			err = &endpointError{err}
		}
		if err != nil {
			return nil, err
		}
		trace.answered()
		if resp.Request == nil || resp.Request.URL == req.URL {
			resp.Request = c.req // not a copy, whose context ends with the body
		}
		return c.receive(ctx, release, resp, via, s)
	})
	if b := ownBody(resp); b != nil && b.ctx.Err() != nil && c.Err() == nil && !c.sendsOnce() {
		// The attempt ended as the headers arrived, and took the body with it.
		cause := context.Cause(b.ctx)
		closeBody(b)
		return nil, cause
	}
	return resp, err
}

// roundTrip gives req its body and passes it to the base transport. It says of an error whether
// it can improve.
func (c *call) roundTrip(req *http.Request, trace *sendTrace) (resp *http.Response, err error) {
	req.Body, err = c.nextBody()
	if err != nil {
		return nil, err
	}
	ctx := req.Context()
	trace.upload = watchUpload(req)
	trace.conns.Store(0)
	resp, err = callBase(c.transport.base, req)
	if err == nil {
		return resp, nil
	}
	err = c.showClientTimeout(ctx, err)
	if ctx.Err() == nil && !c.canceledByChannel() {
		if source := sourceError(req, trace.upload, err); source != nil {
			return nil, &permanentError{source}
		}
		if !permanent(err) && trace.permanent(err) {
			return nil, &permanentError{err}
		}
	}
	if cause.IsTimeout(err) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		trace.timedOut()
	}
	return nil, err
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

// header returns what an attempt sends, which leaves the caller's own header as it is.
func (c *call) header(ctx context.Context) http.Header {
	h := c.req.Header
	if c.sendsOnce() {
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

// callBase returns either a response or an error, even if base does not.
func callBase(base http.RoundTripper, req *http.Request) (*http.Response, error) {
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
