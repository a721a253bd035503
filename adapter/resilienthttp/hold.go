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

// holdOf returns the Lease of resp, or nil. If a strategy has wrapped the body, it finds the Lease
// through the response's Request.
func holdOf(resp *http.Response) *pipeline.Lease {
	if b := ownBody(resp); b != nil {
		return b.hold
	}
	if resp == nil || resp.Request == nil {
		return nil
	}
	// The context alone is no proof, since the caller may have sent another request with it.
	if a, ok := resp.Request.Context().Value(answerKey{}).(*answerContext); ok && a.request == resp.Request {
		return a.hold
	}
	return nil
}

// openHolds are the Holds of one call that have yet to be released. They are listed so that no
// permit is lost with a response that a strategy drops, or whose body it hides. A nil *openHolds
// has none.
type openHolds struct {
	mu        sync.Mutex
	responses map[*pipeline.Lease]*http.Response
}

// add returns a Lease for resp, which is released at the latest when ctx ends.
func (o *openHolds) add(ctx context.Context, resp *http.Response) *pipeline.Lease {
	h := new(pipeline.Lease)
	o.mu.Lock()
	if o.responses == nil {
		o.responses = make(map[*pipeline.Lease]*http.Response)
	}
	o.responses[h] = resp
	o.mu.Unlock()
	stop := context.AfterFunc(ctx, h.Release)
	h.Keep(func() {
		stop()
		o.remove(h) //nolint:bodyclose // Its owner closes it.
	})
	return h
}

// remove takes h off the list, and returns its response, or nil if it was not there.
func (o *openHolds) remove(h *pipeline.Lease) *http.Response {
	o.mu.Lock()
	defer o.mu.Unlock()
	resp := o.responses[h]
	delete(o.responses, h)
	return resp
}

// take empties the list, and returns what it had.
func (o *openHolds) take() []*pipeline.Lease {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := slices.Collect(maps.Keys(o.responses))
	o.responses = nil
	return taken
}

// release gives back every permit that handOver has not passed on.
func (o *openHolds) release() {
	if o != nil {
		releaseAll(o.take())
	}
}

// handOver returns resp with a body that gives back its permits when it ends. It leaves in the
// list the Holds that are not for resp.
func (o *openHolds) handOver(resp *http.Response) *http.Response {
	if o == nil || resp.Body == http.NoBody {
		return resp
	}
	own := holdOf(resp)
	original := o.remove(own)
	if ownBody(resp) != nil {
		return resp
	}
	b := &replacedBody{ReadCloser: resp.Body, holds: []*pipeline.Lease{own}}
	if original == nil { // A strategy's own response may be reading from any of ours.
		if b.holds = o.take(); len(b.holds) == 0 {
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

func releaseAll(holds []*pipeline.Lease) {
	for _, h := range holds {
		h.Release()
	}
}

// replacedBody is a body that a strategy has put in the place of ours, and that may never read
// ours to its end or close it.
type replacedBody struct {
	io.ReadCloser
	holds []*pipeline.Lease
}

func (b *replacedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		releaseAll(b.holds)
	}
	return n, err
}

func (b *replacedBody) Close() error {
	defer releaseAll(b.holds)
	return b.ReadCloser.Close()
}

// replacedUpgradedBody is a replacedBody for a 101 response.
type replacedUpgradedBody struct {
	*replacedBody
	io.Writer
}

func (b *replacedUpgradedBody) CloseWrite() error { return closeWrite(b.ReadCloser) }
