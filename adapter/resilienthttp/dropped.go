package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"runtime"

	"github.com/holdfast/holdfast/pipeline"
)

// droppable is a response that only the caller can reach, so the garbage collector can tell when
// it has been dropped. The base transport may keep its own for as long as the body is open.
type droppable struct {
	io.ReadCloser
	response http.Response
	original *http.Response
	cleanup  runtime.Cleanup
}

// endWhenDropped returns resp, or a copy whose lease ends if the caller drops it with its body open.
// Otherwise a balancer would count that body as an open stream for ever. A permit is not given back in
// this way, since the connection that it stands for is still taken.
func endWhenDropped(resp *http.Response) *http.Response {
	b, ok := resp.Body.(*body)
	if !ok || !b.lease.Watched() || !b.lease.NoPermits {
		return resp
	}
	d := &droppable{ReadCloser: b, response: *resp, original: resp}
	d.response.Body = d
	d.cleanup = runtime.AddCleanup(d, func(l *pipeline.Lease) { l.End(context.Canceled) }, b.lease)
	return &d.response
}

func (d *droppable) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err == io.EOF {
		d.response.Trailer = d.original.Trailer
	}
	return n, err
}

func (d *droppable) Close() error {
	d.cleanup.Stop()
	return d.ReadCloser.Close()
}
