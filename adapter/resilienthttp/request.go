package resilienthttp

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

const keyHeader, xKeyHeader = "Idempotency-Key", "X-Idempotency-Key"

type idempotentKey struct{}

// WithIdempotent returns a context whose requests may be retried and hedged
// whatever their method. Use it where the server's handling a request twice does
// no harm, as with a search by POST. A body still needs [http.Request.GetBody] or
// [Options.MaxReplayBytes]. A request that Base or a hook makes for itself does not inherit this.
func WithIdempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

// EveryRequest returns true. It is for the options that pick requests, such as [Options.Idempotent].
func EveryRequest(*http.Request) bool { return true }

func succeeded(resp *http.Response) bool { return resp.StatusCode/100 == http.StatusOK/100 }

func isWrite(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return false
	}
	return true
}

// methodAndPath returns what the route of req is derived from.
func methodAndPath(req *http.Request) (method, path string) {
	if req.URL != nil {
		path = req.URL.Path
	}
	return cmp.Or(req.Method, http.MethodGet), path
}

// unknownPath reports whether a status may be the answer to a path or a method that was made up.
func unknownPath(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented
}

func hasIdempotencyKey(req *http.Request) bool {
	return hasKey(req.Header, keyHeader) || hasKey(req.Header, xKeyHeader)
}

// hasKey accepts an entry with no values, net/http's way to mark a request without
// sending the header. A blank value is a key that somebody forgot to fill in.
func hasKey(h http.Header, name string) bool {
	values, ok := h[name]
	return ok && (len(values) == 0 || strings.TrimSpace(values[0]) != "")
}

// hideBlankKeys returns h, or a copy with its blank keys named in lower case. The
// server reads the same header, but net/http, which would replay the request for
// even a blank key, looks only under the canonical name.
func hideBlankKeys(h http.Header) http.Header {
	for _, name := range [...]string{keyHeader, xKeyHeader} {
		if values, ok := h[name]; ok && !hasKey(h, name) {
			h = maps.Clone(h)
			delete(h, name)
			lower := strings.ToLower(name)
			h[lower] = slices.Concat(values, h[lower])
		}
	}
	return h
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// oneShot reports whether req has a body that can be read only once.
func oneShot(req *http.Request) bool { return hasBody(req) && req.GetBody == nil }

// HostKey returns the scheme, host and port of the request that a [Transport] is
// sending, in lower case, as in "https://example.com:443". Use it as the Key of a
// budget, of circuits or of a limiter. Inside the balancer of a [Service] it
// returns the endpoint's base URL, and outside a Transport "".
//
// It also works on the context of the response's Request, for a request to a Service, one that a
// limiter with a Key has admitted, and any request if [Options.Quotas] is set.
func HostKey(ctx context.Context) string {
	c, ok := ctx.Value(callKey{}).(*call)
	switch {
	case !ok:
		return ""
	case c.service != nil:
		return cmp.Or(balancer.Chosen(ctx), c.host)
	}
	return c.host
}

// RequestOf returns the request that a [Transport] is sending, for a hook, a predicate or a key
// function. Do not change it or read its body. Outside a Transport it returns nil.
//
// The keys of a function that calls it are shown as fingerprints; see [pipeline.KeyFromRequest].
func RequestOf(ctx context.Context) *http.Request {
	pipeline.KeyFromRequest(ctx)
	return outgoing(ctx)
}

func outgoing(ctx context.Context) *http.Request {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		return c.req
	}
	return nil
}
