package resilienthttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// watchedWriter notes whether a handler has begun its response, and can forbid the retry of a
// failure. It has the optional methods that handlers look for, and passes them on.
type watchedWriter struct {
	http.ResponseWriter
	began bool
	// gaveUp, if set, reports whether a retry in the handler has given up.
	gaveUp func() bool
}

func (w *watchedWriter) WriteHeader(status int) {
	if w.gaveUp != nil && kindOfStatus(status).IsFault() && w.gaveUp() && w.Header()[shouldRetryHeader] == nil {
		w.Header().Set(shouldRetryHeader, "false")
	}
	w.began = w.began || status >= http.StatusOK || status == http.StatusSwitchingProtocols
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.began = true
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps the server's way of sending a file with no copy.
func (w *watchedWriter) ReadFrom(r io.Reader) (int64, error) {
	w.began = true
	return io.Copy(w.ResponseWriter, r)
}

// Unwrap lets an [http.ResponseController] reach the server's own writer.
func (w *watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *watchedWriter) FlushError() error {
	w.began = true
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush drops the error, as [http.Flusher] requires.
func (w *watchedWriter) Flush() { _ = w.FlushError() }

func (w *watchedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.began = w.began || err == nil
	return conn, rw, err
}

// CloseNotify is deprecated in net/http, but some frameworks panic on a writer that lacks it.
func (w *watchedWriter) CloseNotify() <-chan bool {
	if n, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}
