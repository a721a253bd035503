package resilienthttp

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"

	"github.com/holdfast/holdfast/adapter/protocol"
)

// largeResponse is about as much as a connection takes at once. A handler that writes more goes at
// the pace of its client.
const largeResponse = 32 << 10

// watchedWriter notes how a handler answers, and can forbid the retry of a
// failure. It has the optional methods that handlers look for, and passes them on.
type watchedWriter struct {
	http.ResponseWriter
	admission *protocol.Admission
	status    int // 0 until the handler has answered
	written   int // up to largeResponse
	// gaveUp, if set, reports whether a retry in the handler has given up.
	gaveUp func() bool
}

func (w *watchedWriter) WriteHeader(status int) {
	if w.gaveUp != nil && kindOfStatus(status).IsFault() && w.gaveUp() && w.Header()[shouldRetryHeader] == nil {
		w.Header().Set(shouldRetryHeader, "false")
	}
	if w.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

// writing notes that n bytes of the body are about to be written.
func (w *watchedWriter) writing(n int) {
	if w.written == largeResponse {
		return
	}
	w.status, w.written = cmp.Or(w.status, http.StatusOK), min(w.written+n, largeResponse)
	if w.written == largeResponse && w.status < http.StatusInternalServerError {
		w.admission.Begin()
	}
}

// streaming notes that the response is on its way to the client, however long it turns out to be.
func (w *watchedWriter) streaming() { w.writing(largeResponse) }

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.writing(len(p))
	return w.ResponseWriter.Write(p)
}

func (w *watchedWriter) WriteString(s string) (int, error) {
	w.writing(len(s))
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom keeps the server's way of sending a file with no copy.
func (w *watchedWriter) ReadFrom(r io.Reader) (int64, error) {
	w.streaming()
	return io.Copy(w.ResponseWriter, r)
}

// Unwrap lets an [http.ResponseController] reach the server's own writer.
func (w *watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *watchedWriter) FlushError() error {
	w.streaming()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush drops the error, as [http.Flusher] requires.
func (w *watchedWriter) Flush() { _ = w.FlushError() }

func (w *watchedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.streaming()
	}
	return conn, rw, err
}

func (w *watchedWriter) Push(target string, opts *http.PushOptions) error {
	if p, ok := w.ResponseWriter.(http.Pusher); ok {
		return p.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated in net/http, but some frameworks panic on a writer that lacks it.
func (w *watchedWriter) CloseNotify() <-chan bool {
	if n, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}
