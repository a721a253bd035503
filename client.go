package holdfast

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"sync"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/registry"
)

// Client returns the service's HTTP client. A request gets the pipeline and options of its entry under "clients"
// in the file, or else the default transport. That gives a call with no deadline 30 s, after which an SDK with
// retries would send it again. So give an SDK's host a pipeline of its own, as docs/guides/sdks.md shows.
func (s *Service) Client() *http.Client { return s.client }

// wiring is the adapters for one load of the file, so that a request never meets half of a change.
type wiring struct {
	file       *registry.File
	transports sync.Map // from a *registry.Client to its *resilienthttp.Transport, made by its first request
	middleware func() (resilienthttp.Middleware, error)
}

// wiring returns that of the file in force.
func (s *Service) wiring() *wiring {
	for {
		old, file := s.wired.Load(), s.registry.File()
		if old != nil && old.file == file {
			return old
		}
		w := &wiring{file: file, middleware: sync.OnceValues(func() (resilienthttp.Middleware, error) { return s.newMiddleware(file) })}
		if swapped := s.wired.CompareAndSwap(old, w); swapped {
			return w
		}
	}
}

// router passes each request to the transport of its entry.
type router struct{ *Service }

func (r router) RoundTrip(req *http.Request) (*http.Response, error) {
	w := r.wiring()
	entry := w.file.Client(req)
	if entry == nil {
		return r.fallback.RoundTrip(req)
	}
	transport, ok := w.transports.Load(entry)
	if !ok {
		made, err := r.newTransport(w.file, entry)
		if err != nil {
			if req.Body != nil {
				_ = req.Body.Close() // The other error says more.
			}
			return nil, err
		}
		transport, _ = w.transports.LoadOrStore(entry, made)
	}
	return transport.(*resilienthttp.Transport).RoundTrip(req)
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (r router) CloseIdleConnections() { r.fallback.CloseIdleConnections() }

//nolint:bodyclose // only type arguments
func (s *Service) newTransport(file *registry.File, c *registry.Client) (_ *resilienthttp.Transport, err error) {
	opts := resilienthttp.Options{
		Pipeline: s.clientStack, MaxRetryAfter: c.MaxRetryAfter, MaxReplayBytes: c.MaxReplayBytes, RepeatAfter429: c.RepeatAfter429,
		IdleTimeout: c.IdleTimeout, AwaitFirstByte: c.AwaitFirstByte, HoldPermits: c.HoldPermits,
	}
	if c.Pipeline != "" {
		opts.Pipeline, err = registry.From(file, c.Pipeline, resilienthttp.Handling())
		if err != nil {
			return nil, err
		}
	}
	if c.Idempotent != nil {
		opts.Idempotent = func(*http.Request) bool { return *c.Idempotent }
	}
	if c.Propagate {
		opts.Propagate = resilienthttp.EveryRequest
	}
	if requests, tokens, ok := file.Quota(c.Pipeline); ok && c.FollowQuotas {
		opts.Quotas = &resilienthttp.Quotas{Requests: requests, Tokens: tokens, MaxPause: c.MaxPause}
	}
	switch {
	case c.Pooled:
		host := c.Host
		if (&url.URL{Host: host}).Port() == "" {
			host += ":*"
		}
		opts.Services = map[string]resilienthttp.Service{host: {
			Pipeline: opts.Pipeline, ShareCredentials: c.ShareCredentials, ShareIdempotencyKeys: c.ShareIdempotencyKeys, NotCredentials: c.NotCredentials,
			HeadersOf: func(endpoint string) http.Header {
				h := make(http.Header)
				maps.Copy(h, c.Headers)
				maps.Copy(h, file.Headers(c.Pipeline, endpoint))
				return h
			},
		}}
		opts.Pipeline = s.clientStack
	case len(c.Headers) > 0:
		opts.Prepare = func(req *http.Request) error {
			if req.Header == nil {
				return nil // The base transport says what is wrong with such a request.
			}
			maps.Copy(req.Header, http.Header(c.Headers).Clone())
			req.Host = cmp.Or(http.Header(c.Headers).Get("Host"), req.Host)
			return nil
		}
	}
	return s.fallback.With(opts)
}
