package resilienthttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/outcome"
)

var errNoRetry = fmt.Errorf("resilienthttp: the pipeline has no retry to resume a download: %w", outcome.ErrRejected)

// span is the bytes of a representation that a body has yet to give.
type span struct {
	next, end int64 // end is one past the last, or -1 if unknown
	size      int64 // of the whole representation, or -1 if unknown
}

// spanOf returns false unless resp has all of a representation, or one range of it.
func spanOf(resp *http.Response) (s span, ok bool) {
	switch resp.StatusCode {
	case http.StatusOK:
		return span{end: resp.ContentLength, size: resp.ContentLength}, true
	case http.StatusPartialContent:
		_, err := fmt.Sscanf(soleValue(resp.Header, "Content-Range"), "bytes %d-%d/%d", &s.next, &s.end, &s.size)
		s.end++
		return s, err == nil && (resp.ContentLength < 0 || resp.ContentLength == s.end-s.next)
	}
	return s, false
}

// isRestOf reports whether s is exactly what is missing of want.
func (s span) isRestOf(want span) bool {
	if want.size < 0 {
		want.end, want.size = s.size, s.size
	}
	return s == want
}

// download is the body of a GET that goes on with a request for the rest if it breaks.
type download struct {
	part           *body // the latest response's own, which knows how it was fetched
	etag, encoding string
	left           span
	req            *http.Request
	broke          error // of the latest part
	failed         bool  // The rest could not be had.

	mu     sync.Mutex
	reader io.ReadCloser
	cancel context.CancelFunc // ends the latest request for the rest
	closed bool
}

// resumable returns resp, with a body that can be resumed if that is safe. Only a strong ETag proves that two
// responses have the same bytes, and only as they were sent. Own is the body that the send made, or nil.
func (c *call) resumable(resp *http.Response, own *body) *http.Response {
	etag := soleValue(resp.Header, "Etag")
	if !strings.HasPrefix(etag, `"`) || own == nil || own.call != c || own.lease == nil || c.hop.broke != nil ||
		c.req.Method != http.MethodGet && c.req.Method != "" || hasBody(c.req) || resp.Uncompressed || len(resp.Trailer) > 0 ||
		soleValue(resp.Header, "Accept-Ranges") == "none" || forbidsRetry(resp.Header) {
		return resp
	}
	if left, ok := spanOf(resp); ok {
		resp.Body = &download{req: c.req, part: own, etag: etag, encoding: resp.Header.Get("Content-Encoding"), left: left, reader: resp.Body, cancel: func() {}}
	}
	return resp
}

func (d *download) Read(p []byte) (n int, err error) {
	for !d.failed {
		if d.broke != nil {
			d.failed = !d.resume()
			continue
		}
		n, err = d.reader.Read(p)
		d.left.next += int64(n)
		if err == io.EOF {
			d.endRequest()
			if d.left.next < d.left.end {
				err = io.ErrUnexpectedEOF
			}
		}
		if endOf(err) == nil {
			return n, err
		}
		d.broke = err
		if n > 0 { // The caller need not wait for these bytes.
			return n, nil
		}
	}
	d.endRequest()
	return 0, d.broke
}

// resume asks for the rest, if the pipeline's retry allows one more attempt, and reports whether it came.
func (d *download) resume() bool {
	c, s := d.part.call, d.part.sending
	if d.req.Context().Err() != nil || c.canceledByChannel() || errors.Is(d.broke, context.Canceled) || d.left.next == d.left.end {
		return false
	}
	ctx, open := d.begin()
	if !open {
		return false
	}
	req := d.req.Clone(ctx)
	req.Header.Set("If-Range", d.etag)
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.left.next))
	if d.left.end != d.left.size {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", d.left.next, d.left.end-1))
	}
	h := c.hop
	h.broke, h.sends, h.attempts = d.broke, h.sends+s.number+1, h.attempts+s.number+1
	// An ETag means nothing to another provider, and only replicas share credentials.
	if s.to.via != nil && h.via == nil && !c.service.shareCredentials {
		h.owner, h.url, h.via, h.distrusted = c.ownerOf(d.part.ctx, s.to), c.url, s.to.via, !s.to.trusted
	}
	resp, err := c.transport.serve(req, h) //nolint:bodyclose // It is closed, or becomes the reader.
	if err != nil {
		// The caller may have left or begun to drain in the meantime, and looks for that.
		d.broke = cmp.Or(outcome.Canceled(d.req.Context(), d.broke), d.broke)
		return false
	}
	got, ok := spanOf(resp)
	part := ownBody(resp)
	if watched, ok := resp.Body.(*droppable); ok {
		part = ownBody(watched.original)
	}
	if !ok || !got.isRestOf(d.left) || soleValue(resp.Header, "Etag") != d.etag || resp.Header.Get("Content-Encoding") != d.encoding || part == nil {
		closeBody(resp.Body)
		return false
	}
	d.part, d.left, d.broke = part, got, nil
	if replaced := d.replace(resp.Body); !replaced {
		d.broke = http.ErrBodyReadAfterClose
	}
	return d.broke == nil
}

// begin ends the part that broke, and returns the context for the next, which Close ends.
func (d *download) begin() (ctx context.Context, open bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, false
	}
	closeBody(d.reader)
	d.cancel()
	d.reader = http.NoBody
	ctx, d.cancel = context.WithCancel(d.req.Context())
	return ctx, true
}

// replace makes rc the reader, or closes it and returns false if d has been closed.
func (d *download) replace(rc io.ReadCloser) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		closeBody(rc)
		return false
	}
	d.reader = rc
	return true
}

func (d *download) endRequest() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cancel()
}

func (d *download) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	defer d.cancel()
	return d.reader.Close()
}
