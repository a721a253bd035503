package resilienthttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// noRetryWriter forbids the retry of a failed request once a retry in its handler has given up.
// It has the optional methods that handlers look for, and passes them on.
type noRetryWriter struct {
	http.ResponseWriter
	gaveUp func() bool
}

func (w *noRetryWriter) WriteHeader(status int) {
	if kindOfStatus(status).IsFault() && w.gaveUp() && w.Header()[shouldRetryHeader] == nil {
		w.Header().Set(shouldRetryHeader, "false")
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an [http.ResponseController] reach the server's own writer.
func (w *noRetryWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *noRetryWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush drops the error, as [http.Flusher] requires.
func (w *noRetryWriter) Flush() { _ = w.FlushError() }

func (w *noRetryWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// ReadFrom keeps the server's way of sending a file with no copy.
func (w *noRetryWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.ResponseWriter, r) }
