package resilienthttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/connwatch"
	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/quota"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/pipeline"
)

var (
	errNotMade    = errors.New("resilienthttp: the Transport was not made by NewTransport")
	errNoRequest  = errors.New("resilienthttp: the request or its URL is nil")
	errNoResponse = errors.New("resilienthttp: the pipeline returned neither a response nor an error")
)

// Transport is an [http.RoundTripper] that sends each request through a pipeline.
// It is safe for concurrent use. Make one with [NewTransport].
type Transport struct {
	opts          Options
	base          http.RoundTripper
	pipeline      *pipeline.Pipeline[*http.Response]
	maxRetryAfter time.Duration
	drainer       drainer
	services      *services
	conns         *connwatch.Watch
	hosts         *hosts
	replicas      *replicas
	buckets       *quota.Buckets
}

// NewTransport returns a transport, or an error that names every invalid option.
func NewTransport(opts Options) (*Transport, error) {
	if err := opts.Validate(); err != nil {
		return nil, fmt.Errorf("invalid transport:\n%w", err)
	}
	p, err := opts.client().Build() //nolint:bodyclose // only a type argument
	if err != nil {
		return nil, err
	}
	t := &Transport{
		opts:          opts,
		base:          opts.Base,
		maxRetryAfter: opts.client().MaxWait(), //nolint:bodyclose // only a type argument
		conns:         new(connwatch.Watch),
		replicas:      new(replicas),
		hosts:         &hosts{seed: maphash.MakeSeed()},
		buckets:       new(quota.Buckets),
		drainer: drainer{
			maxBytes: cmp.Or(opts.MaxDrainBytes, defaultMaxDrainBytes),
			timeout:  cmp.Or(opts.DrainTimeout, defaultDrainTimeout),
		},
	}
	if opts.Quotas != nil {
		t.opts.Quotas = new(*opts.Quotas)
	}
	if t.base == nil {
		t.base = http.DefaultTransport
	}
	t.pipeline = t.adopt(p) //nolint:bodyclose // only a type argument
	t.services, err = newServices(&opts, t)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// With returns a transport with other options and the Base of t. The two share their connections, and the routes and
// quota buckets that they have learned, so use it where options differ by request or change over time.
func (t *Transport) With(opts Options) (*Transport, error) {
	if t.pipeline == nil {
		return nil, errNotMade
	}
	if opts.Base != nil {
		return nil, errors.New("invalid transport:\nBase is set: leave it unset, since it is that of the first transport")
	}
	opts.Base = t.base
	other, err := NewTransport(opts)
	if err != nil {
		return nil, err
	}
	other.conns, other.replicas, other.hosts, other.buckets = t.conns, t.replicas, t.hosts, t.buckets
	return other, nil
}

// adopt returns a copy of p that knows what a response means, and how to dispose of one.
func (t *Transport) adopt(p *pipeline.Pipeline[*http.Response]) *pipeline.Pipeline[*http.Response] {
	return p.WithLease(leaseOf).WithDiscard(t.discard).WithClassifier(kindOf).WithResultError(resultError) //nolint:bodyclose // only a type argument
}

// RoundTrip sends req, more than once if the pipeline asks and that is safe. When
// the retries end on a response, it returns that response and a nil error.
//
// The pipeline's timeouts end when RoundTrip returns. From then on only the
// request's context and [Options.IdleTimeout] limit the reading of the body. If the body of a GET
// breaks and has a strong ETag, reading it goes on with a request for the rest.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req == nil {
		return nil, errNoRequest
	}
	if req.URL == nil {
		closeBody(req.Body)
		return nil, errNoRequest
	}
	if t.pipeline == nil {
		closeBody(req.Body)
		return nil, errNotMade
	}
	return t.serve(req, hopOf(req))
}

// serve is RoundTrip for a valid request.
func (t *Transport) serve(req *http.Request, h hop) (*http.Response, error) {
	c := newCall(t, req, h)
	defer c.finish()
	c.propagates = t.opts.Propagate != nil && t.opts.Propagate(req)
	resp, err := c.execute()
	if err != nil {
		t.discard(resp)
		resp, err = c.realOutcome(err)
	}
	c.learnRoute(resp)
	if err != nil {
		return nil, c.forCaller(err)
	}
	resp, err = complete(resp, req)
	if err != nil {
		return nil, err
	}
	c.sends.Done()
	own := ownBody(resp)
	markRelayed(resp)
	if kindOfResponse(resp).IsFault() {
		_ = c.afterEarlierWrite(statusError(c, resp)) // The caller gets the response, but must not take it for the write's.
	}
	return c.resumable(endWhenDropped(c.leases.handOver(resp)), own), nil
}

// forCaller returns the error with which RoundTrip ends, given the pipeline's.
func (c *call) forCaller(err error) error {
	if own, ok := err.(*permanentError); ok { //nolint:errorlint // Only the outermost wrapper can come off.
		err = own.error
	}
	if errors.Is(err, errDuplicate) {
		err = protocol.Unknown(err)
	}
	return cause.ShowTimeout(c.sends.Err(c.afterEarlierWrite(err)))
}

// afterEarlierWrite returns the error of a failed request that may be fetching the result of a write, which then counts as lost.
func (c *call) afterEarlierWrite(err error) error {
	if write := c.redirectedWrite(); write != nil {
		earlier := protocol.Call{Caller: c.values, Safety: c.safetyOf(write), Pooled: c.hop.owner != nil}
		return earlier.Broken(err)
	}
	if c.hop.via != nil && c.sends.Safety == protocol.Keyed {
		return c.sends.Broken(err)
	}
	return err
}

// Snapshot returns the transport's pipeline with its live state by host, and then that of each [Service].
func (t *Transport) Snapshot() inspect.Snapshot {
	all := t.pipeline.Snapshot()
	if t.services != nil {
		for _, host := range slices.Sorted(maps.Keys(t.services.byHost)) {
			all.Pipelines = append(all.Pipelines, t.services.byHost[host].pipeline.Snapshot().Pipelines...)
		}
	}
	return all
}

// CloseIdleConnections calls that method of the base transport, if it has one.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
		t.replicas.closeIdleConnections()
	}
}

func (t *Transport) discard(resp *http.Response) {
	// Even a response that the call keeps gives up its permit, which the next attempt may be waiting for.
	defer leaseOf(resp).End(context.Canceled)
	// A response from an earlier RoundTrip, such as a fallback may return, has nobody to take it.
	if b := ownBody(resp); b != nil && b.onlyAnswer && !b.call.finished.Load() {
		b.call.discarded.Store(resp)
	} else {
		t.drainer.drain(resp)
	}
}

// complete fills in what a response made by a strategy may lack. It does so in a
// copy, since a fallback may return one value to every caller.
func complete(resp *http.Response, req *http.Request) (*http.Response, error) {
	if resp == nil {
		return nil, errNoResponse
	}
	if resp.Body != nil && resp.Request != nil && resp.Header != nil && (resp.ProtoMajor != 0 || ownBody(resp) != nil) {
		return resp, nil
	}
	whole := *resp
	whole.Request = cmp.Or(whole.Request, req)
	if whole.Body == nil {
		whole.Body = http.NoBody
	}
	if whole.Header == nil {
		whole.Header = http.Header{}
	}
	if whole.Status == "" {
		whole.Status = fmt.Sprintf("%d %s", whole.StatusCode, http.StatusText(whole.StatusCode))
	}
	if whole.ProtoMajor == 0 {
		whole.Proto, whole.ProtoMajor, whole.ProtoMinor = "HTTP/1.1", 1, 1
	}
	return &whole, nil
}
