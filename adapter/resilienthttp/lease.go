package resilienthttp

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/pipeline"
)

// leaseOf returns the Lease of resp, or nil. If a strategy has wrapped the body, it finds the Lease
// through the response's Request.
func leaseOf(resp *http.Response) *pipeline.Lease {
	if b := ownBody(resp); b != nil {
		return b.lease
	}
	return answerOf(resp).lease
}

// openLeases are the leases of one call that have yet to be released. They are listed so that no
// permit is lost with a response that a strategy drops, or whose body it hides. A nil *openLeases
// has none.
type openLeases struct {
	mu        sync.Mutex
	responses map[*pipeline.Lease]*http.Response
}

// add lists the lease of resp until it ends.
func (o *openLeases) add(h *pipeline.Lease, resp *http.Response) {
	if o == nil {
		return
	}
	o.mu.Lock()
	if o.responses == nil {
		o.responses = make(map[*pipeline.Lease]*http.Response)
	}
	o.responses[h] = resp
	o.mu.Unlock()
	h.Keep(func() { o.remove(h) }) //nolint:bodyclose // Its owner closes it.
}

// remove takes h off the list, and returns its response, or nil if it was not there.
func (o *openLeases) remove(h *pipeline.Lease) *http.Response {
	o.mu.Lock()
	defer o.mu.Unlock()
	resp := o.responses[h]
	delete(o.responses, h)
	return resp
}

// take empties the list, and returns what it had.
func (o *openLeases) take() []*pipeline.Lease {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := slices.Collect(maps.Keys(o.responses))
	o.responses = nil
	return taken
}

// release gives back every permit that handOver has not passed on.
func (o *openLeases) release() {
	if o != nil {
		endAll(o.take(), context.Canceled)
	}
}

// handOver returns resp with a body that gives back its permits when it ends. It leaves in the
// list the leases that are not for resp.
func (o *openLeases) handOver(resp *http.Response) *http.Response {
	if o == nil || resp.Body == http.NoBody {
		return resp
	}
	own := leaseOf(resp)
	original := o.remove(own)
	if ownBody(resp) != nil {
		return resp
	}
	b := &replacedBody{ReadCloser: resp.Body, leases: []*pipeline.Lease{own}}
	if original == nil { // A strategy's own response may be reading from any of ours.
		b.leases = o.take()
		if len(b.leases) == 0 {
			return resp
		}
	}
	// Such a response may also be shared. Ours is not copied, since trailers are written to it.
	if resp != original {
		resp = new(*resp)
	}
	resp.Body = b
	if w, ok := b.ReadCloser.(io.Writer); ok {
		resp.Body = &replacedUpgradedBody{replacedBody: b, Writer: w}
	}
	return resp
}

func endAll(leases []*pipeline.Lease, err error) {
	for _, h := range leases {
		h.End(err)
	}
}

// replacedBody is a body that a strategy has put in the place of ours, and that may never read
// ours to its end or close it.
type replacedBody struct {
	io.ReadCloser
	leases []*pipeline.Lease
}

func (b *replacedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		endAll(b.leases, endOf(err))
	}
	return n, err
}

func (b *replacedBody) Close() error {
	defer endAll(b.leases, context.Canceled)
	return b.ReadCloser.Close()
}

// replacedUpgradedBody is a replacedBody for a 101 response.
type replacedUpgradedBody struct {
	*replacedBody
	io.Writer
}

func (b *replacedUpgradedBody) CloseWrite() error { return closeWrite(b.ReadCloser) }
