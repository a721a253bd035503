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
	"unicode/utf8"

	"github.com/holdfast/holdfast/inspect"
)

const (
	maxFormBytes = 16 << 10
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
	c.Key, c.Note = p.ShownKey(c.Layer, c.Key), h.wholeNote(p, c)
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
	fields := []string{"action", "pipeline", "instance", "layer", "key", "id", "for", "note", "seen", "confirm"}
	for _, name := range slices.Sorted(maps.Keys(r.PostForm)) {
		if !slices.Contains(fields, name) {
			return nil, errorf(http.StatusBadRequest, "%s is not a field: use %s", quote(h.show(name)), strings.Join(fields, ", "))
		}
		if len(r.PostForm[name]) > 1 {
			return nil, errorf(http.StatusBadRequest, "%s is given more than once", name)
		}
	}
	for _, name := range []string{"action", "key", "id", "for", "note", "seen", "confirm"} {
		if r.URL.Query().Has(name) {
			return nil, errorf(http.StatusBadRequest, "%s must be in the body, not in the URL", name)
		}
	}
	return r.PostForm, nil
}

func parseCommand(form url.Values) (inspect.Command, *requestError) {
	c := inspect.Command{
		Action: inspect.Action(form.Get("action")), Layer: form.Get("layer"), Key: form.Get("key"),
		Note: form.Get("note"), Seen: form.Get("seen"), Confirmed: form.Has("confirm"),
	}
	switch {
	case form.Has("seen") && c.Seen == "":
		return c, errorf(http.StatusBadRequest, `seen must be the target's "seen" in the JSON, or be left out`)
	case c.Confirmed && form.Get("confirm") != "yes":
		return c, errorf(http.StatusBadRequest, "confirm must be yes, or be left out")
	}
	if text := form.Get("for"); text != "" {
		c.For, _ = time.ParseDuration(text) // It is 0 after an error.
		if c.For <= 0 {
			return c, errorf(http.StatusBadRequest, "for must be a time above 0, such as 90s or 15m, or be left out")
		}
	}
	return c, nil
}

// wholeNote returns the note of the hold that c changes, if c only repeats that as it was shown.
func (h *handler) wholeNote(p sourcedPipeline, c inspect.Command) string {
	holds := []*inspect.Hold{p.Hold}
	for _, l := range p.Layers {
		holds = append(holds, mapped(l.States, func(s inspect.State) *inspect.Hold { return s.Hold })...)
	}
	for _, hold := range holds {
		if hold != nil && hold.Tag() == c.Seen && h.showNote(hold.Note) == c.Note {
			return hold.Note
		}
	}
	return c.Note
}

func (h *handler) apply(r *http.Request, p sourcedPipeline, c inspect.Command) (failure *requestError) {
	switch length := utf8.RuneCountInString(c.Note); {
	case length > inspect.MaxNote:
		return errorf(http.StatusBadRequest, "the note has %d characters: the limit is %d", length, inspect.MaxNote)
	case !isKnownAction(p, c.Action):
		return errorf(http.StatusBadRequest, "action must be hold_open, hold_closed, drain, release, retries_off or retries_on")
	case c.Action == inspect.RetriesOff && !c.Confirmed && !hasRetries(p.Pipeline): // One may yet run inside it, or share its hold.
		return h.refusal(fmt.Errorf("the pipeline has no retry or hedge of its own: %w", inspect.ErrUnconfirmed))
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
		return h.refusal(err)
	}
	return nil
}

func (h *handler) refusal(err error) *requestError {
	failure := errorf(http.StatusConflict, "%s", h.showError(err.Error()))
	failure.Changed, failure.Unconfirmed = errors.Is(err, inspect.ErrChanged), errors.Is(err, inspect.ErrUnconfirmed)
	return failure
}

// isKnownAction reports whether a is built in, or is that of a custom strategy in p.
func isKnownAction(p sourcedPipeline, a inspect.Action) bool {
	builtIn := []inspect.Action{inspect.HoldOpen, inspect.HoldClosed, inspect.Drain, inspect.Release, inspect.RetriesOff, inspect.RetriesOn}
	return slices.Contains(builtIn, a) || slices.ContainsFunc(p.Layers, func(l inspect.Layer) bool {
		return slices.ContainsFunc(l.States, func(s inspect.State) bool { return slices.Contains(s.Actions, a) })
	})
}

func (h *handler) confirmation(p sourcedPipeline, c inspect.Command) string {
	t := h.pipelineTarget(p)
	t.Layer, t.Key = h.show(c.Layer), h.showKey(c.Key)
	message := fmt.Sprintf("%s: %s", t.Label(), viewAction(c.Action).Done())
	switch {
	case c.Action == inspect.Release || c.Action == inspect.RetriesOn:
		return message
	case c.For > 0:
		return message + " for " + formatDuration(c.For)
	}
	return message + " until released"
}
