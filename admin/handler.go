package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/check"
)

// Source is something that has pipelines to show. A pipeline, a registry and each adapter is one.
// Snapshot is called for every request, from any goroutine.
type Source interface{ Snapshot() inspect.Snapshot }

// Options configure a handler. The zero value gives a read-only page with no history.
type Options struct {
	// History, if set, adds charts and recent events. It must also be a listener of the pipelines.
	History *History
	// Controls lets a POST hold a circuit, drain an endpoint or turn retries off. It needs Authorize.
	Controls bool
	// Authorize reports whether a POST may use the controls. It is not asked about reading.
	Authorize func(*http.Request) bool
	// Redact, if set, rewrites each name, key, setting, reason, note and error before it is shown or
	// searched. It gets the text as the page would otherwise show it. A key may be part of a longer text.
	// Redact is called for every key on every request, so it must be quick and safe for concurrent use.
	Redact func(string) string
}

// Validate reports the problems of o.
func (o Options) Validate() error {
	if o.Controls && o.Authorize == nil {
		return errors.New("Authorize is nil: must be set with Controls") //nolint:staticcheck // It is the name of a field.
	}
	return nil
}

type handler struct {
	opts    Options
	sources []Source
	ids     idMaker
	page    *page
	origins http.CrossOriginProtection
}

// NewHandler returns a handler that shows the pipelines of the sources, whatever the path of the
// request. It returns an error if opts is invalid or a source is nil. A source that panics is
// named on the page, and the others are still shown.
func NewHandler(opts Options, sources ...Source) (http.Handler, error) {
	errs := []error{opts.Validate()}
	for i, s := range sources {
		if check.IsNil(s) {
			errs = append(errs, fmt.Errorf("source %d is nil", i+1))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	return &handler{opts: opts, sources: slices.Clone(sources), ids: newIDMaker(), page: newPage()}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", h.page.policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	// With no-referrer, a browser would send "Origin: null" with the page's own forms.
	header.Set("Referrer-Policy", "same-origin")
	header.Add("Vary", "Accept")

	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.serveReport(w, r)
	case r.Method == http.MethodPost && h.opts.Controls:
		h.serveControl(w, r)
	case h.opts.Controls:
		header.Set("Allow", "GET, HEAD, POST")
		writeError(w, r, errorf(http.StatusMethodNotAllowed, "the method must be GET, HEAD or POST"))
	default:
		header.Set("Allow", "GET, HEAD")
		writeError(w, r, errorf(http.StatusMethodNotAllowed, "this page is read-only: admin.Options.Controls is not set"))
	}
}

func (h *handler) serveReport(w http.ResponseWriter, r *http.Request) {
	q, err := parseQuery(r.URL.Query())
	switch {
	case err != nil:
		writeError(w, r, err)
	case preferredType(r) == typeJSON:
		writeJSON(w, http.StatusOK, h.report(q))
	default:
		q.Limit = min(q.Limit, maxPageLimit)
		h.page.write(w, h.report(q))
	}
}

const (
	typeHTML = "text/html"
	typeJSON = "application/json"
)

// preferredType returns whichever of HTML and JSON the request ranks higher, or "" if it names neither.
func preferredType(r *http.Request) string {
	best, bestQuality := "", 0.0
	for item := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		name, params, err := mime.ParseMediaType(item)
		if err != nil || name != typeHTML && name != typeJSON {
			continue
		}
		quality, err := strconv.ParseFloat(params["q"], 64)
		if err != nil {
			quality = 1
		}
		if quality > bestQuality {
			best, bestQuality = name, quality
		}
	}
	return best
}

// requestError is why a request was not served. Its text is already fit to show.
type requestError struct {
	status int
	Text   string `json:"error"`
	// Candidates are the pipelines or keys that the request may have meant.
	Candidates []target `json:"candidates,omitempty"`
	// Changed says that the target is not as the command has seen it, and Unconfirmed that it would pass with confirm=yes.
	Changed     bool `json:"changed,omitempty"`
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func errorf(status int, format string, args ...any) *requestError {
	return &requestError{status: status, Text: fmt.Sprintf(format, args...)}
}

func writeError(w http.ResponseWriter, r *http.Request, err *requestError) {
	switch {
	case preferredType(r) == typeJSON:
		writeJSON(w, err.status, err)
	case err.Unconfirmed:
		http.Error(w, err.Text+" with confirm=yes", err.status)
	default:
		http.Error(w, err.Text, err.status)
	}
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	body, err := json.Marshal(v)
	if err != nil {
		http.Error(w, "the answer cannot be written as JSON", http.StatusInternalServerError)
		return
	}
	write(w, status, typeJSON, append(body, '\n'))
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // An error means that the client has gone.
}
