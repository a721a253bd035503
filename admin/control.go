package admin

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/inspect"
)

const (
	maxFormBytes = 16 << 10
	maxNoteBytes = 200 // as in inspect.Command
	typeForm     = "application/x-www-form-urlencoded"
)

func (h *handler) serveControl(w http.ResponseWriter, r *http.Request) {
	message, err := h.control(w, r)
	switch preferred := preferredType(r); {
	case err != nil:
		writeError(w, r, err)
	case preferred == typeJSON:
		writeJSON(w, http.StatusOK, map[string]string{"message": message})
	case preferred == typeHTML:
		// http.Redirect would add the path, which a proxy may have changed.
		w.Header().Set("Location", "?"+r.URL.Query().Encode())
		w.WriteHeader(http.StatusSeeOther)
	default:
		write(w, http.StatusOK, "text/plain; charset=utf-8", []byte(message+"\n"))
	}
}

// control carries out the command of a POST, and returns a sentence that says what it did.
func (h *handler) control(w http.ResponseWriter, r *http.Request) (string, *requestError) {
	// The limit comes first, in case Authorize reads the form.
	r = r.WithContext(r.Context())
	if r.Body != nil {
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	}
	if h.origins.Check(r) != nil {
		return "", errorf(http.StatusForbidden, "the request comes from another origin")
	}
	if !h.opts.Authorize(r) {
		return "", errorf(http.StatusForbidden, "the request is not authorized to use the controls")
	}
	form, err := h.readForm(r)
	if err != nil {
		return "", err
	}
	c, err := parseCommand(form)
	if err != nil {
		return "", err
	}
	p, err := h.findTarget(form, &c)
	if err != nil {
		return "", err
	}
	if err := h.apply(r, p, c); err != nil {
		return "", err
	}
	return h.confirmation(p, c), nil
}

// readForm refuses a field that it does not know, since a misspelled "for" would make a hold last for good.
func (h *handler) readForm(r *http.Request) (url.Values, *requestError) {
	if name, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); name != typeForm {
		return nil, errorf(http.StatusUnsupportedMediaType, "the body must be a form, of type %s", typeForm)
	}
	if err := r.ParseForm(); err != nil {
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return nil, errorf(http.StatusRequestEntityTooLarge, "the form is over %d bytes", maxFormBytes)
		}
		return nil, errorf(http.StatusBadRequest, "the form is not URL-encoded properly")
	}
	fields := []string{"action", "pipeline", "instance", "layer", "key", "id", "for", "note"}
	for _, name := range slices.Sorted(maps.Keys(r.PostForm)) {
		if !slices.Contains(fields, name) {
			return nil, errorf(http.StatusBadRequest, "%s is not a field: use %s", quote(h.show(name)), strings.Join(fields, ", "))
		}
		if len(r.PostForm[name]) > 1 {
			return nil, errorf(http.StatusBadRequest, "%s is given more than once", name)
		}
	}
	for _, name := range []string{"action", "key", "id", "for", "note"} {
		if r.URL.Query().Has(name) {
			return nil, errorf(http.StatusBadRequest, "%s must be in the body, not in the URL", name)
		}
	}
	return r.PostForm, nil
}

func parseCommand(form url.Values) (inspect.Command, *requestError) {
	c := inspect.Command{Action: inspect.Action(form.Get("action")), Layer: form.Get("layer"), Key: form.Get("key"), Note: form.Get("note")}
	if len(c.Note) > maxNoteBytes {
		return c, errorf(http.StatusBadRequest, "the note has %d bytes: the limit is %d", len(c.Note), maxNoteBytes)
	}
	if text := form.Get("for"); text != "" {
		c.For, _ = time.ParseDuration(text) // It is 0 after an error.
		if c.For <= 0 {
			return c, errorf(http.StatusBadRequest, "for must be a time above 0, such as 90s or 15m, or be left out")
		}
	}
	return c, nil
}

func (h *handler) apply(r *http.Request, p sourcedPipeline, c inspect.Command) (failure *requestError) {
	if !isKnownAction(p, c.Action) {
		return errorf(http.StatusBadRequest, "action must be hold_open, hold_closed, drain, release, retries_off or retries_on")
	}
	defer func() {
		if recover() != nil {
			failure = errorf(http.StatusInternalServerError, "a strategy or a listener panicked: the command may have taken effect")
		}
	}()
	err := p.Apply(r.Context(), c)
	if unknown, ok := errors.AsType[*inspect.UnknownKeyError](err); ok {
		return h.unknownKey(p, c, unknown.Near)
	}
	if err != nil {
		return errorf(http.StatusConflict, "%s", h.showError(err.Error()))
	}
	return nil
}

// isKnownAction reports whether a is built in, or is that of a custom strategy in p.
func isKnownAction(p sourcedPipeline, a inspect.Action) bool {
	return wordsFor(a).builtIn || slices.ContainsFunc(p.Layers, func(l inspect.Layer) bool {
		return slices.ContainsFunc(l.States, func(s inspect.State) bool { return slices.Contains(s.Actions, a) })
	})
}

func (h *handler) confirmation(p sourcedPipeline, c inspect.Command) string {
	t := h.pipelineTarget(p)
	t.Layer, t.Key = h.show(c.Layer), h.showKey(c.Key)
	message := fmt.Sprintf("%s: %s", t.Label(), wordsFor(viewAction(c.Action)).Done)
	switch {
	case c.Action == inspect.Release || c.Action == inspect.RetriesOn:
		return message
	case c.For > 0:
		return message + " for " + formatDuration(c.For)
	}
	return message + " until released"
}

// actionWords are an action's texts: for its button, its confirmation and its explanation.
type actionWords struct {
	Order, Done, Effect string
	builtIn             bool
}

func wordsFor(a inspect.Action) actionWords {
	switch a {
	case inspect.HoldOpen:
		return actionWords{"Hold open", "held open", "Every call is refused.", true}
	case inspect.HoldClosed:
		return actionWords{"Hold closed", "held closed", "Every call passes, however many fail.", true}
	case inspect.Drain:
		return actionWords{"Drain", "drained", "The endpoint gets no new calls.", true}
	case inspect.Release:
		return actionWords{"Release", "released", "", true}
	case inspect.RetriesOff:
		return actionWords{"Turn retries off", "retries off", "No retry or hedge makes another call.", true}
	case inspect.RetriesOn:
		return actionWords{"Turn retries on", "retries on", "", true}
	}
	return actionWords{Order: string(a), Done: string(a)}
}
