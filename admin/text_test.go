package admin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

func TestShowEscapesWhatIsNotPlainText(t *testing.T) {
	var h handler
	assert.Equal(t, `é 日本 a\u202eb\u200b\x00\n\xff\u2028`, h.show("é 日本 a\u202eb\u200b\x00\n\xff\u2028"))
	assert.Equal(t, "bad: one; two", h.showError("bad:\none\ntwo"))
	assert.Equal(t, strings.Repeat("日", maxShown/3)+"…", h.show(strings.Repeat("日", maxShown)))
}

func FuzzShow(f *testing.F) {
	f.Add("Get \"https://a:b@c/?d\" \xff\u202e", "://")
	f.Fuzz(func(t *testing.T, before, after string) {
		shown := new(handler).showKey(before + after)
		assert.True(t, utf8.ValidString(shown) && isPlain(shown), "%q", shown)
		assert.LessOrEqual(t, len(clip(before+after)), maxStored)
	})
}

// everywhere returns a handler whose pipeline and history have text in every field.
func everywhere(t *testing.T, opts Options, text string) client {
	t.Helper()
	hold := &inspect.Hold{Action: inspect.HoldOpen, Note: redact.Name(text)} // A note is shown whole.
	p := inspect.Pipeline{
		Name: text, Instance: text, Hold: hold, Bounds: inspect.Bounds{Caveats: []string{text}},
		Warnings: []inspect.Warning{{Layer: text, Field: text, Cause: text}},
		Layers: []inspect.Layer{{
			Name: text, Kind: text, Summary: text, Settings: []inspect.Setting{{Name: text, Value: text}},
			States: []inspect.State{{
				Kind: text, Key: text, Status: text, Reason: text, Hold: hold,
				Readings: []inspect.Reading{{Name: text}}, Actions: []inspect.Action{inspect.HoldOpen},
			}},
		}},
		Control: func(context.Context, inspect.Command) error { return errors.New(text) },
	}
	opts.History = NewHistory()
	for _, name := range []string{text, "OnCircuitOpened", "OnCircuitRejected", "OnReloadFailed"} {
		for _, instance := range []string{text, text + " too"} {
			opts.History.Handle(t.Context(), telemetry.Event{
				Name: name, Source: telemetry.Source{Pipeline: text, Instance: instance, Strategy: text}, Key: text, Reason: text, Err: errors.New(text),
			})
		}
	}
	return newClient(t, opts, fixed(p))
}

// everything returns each sort of answer that c gives.
func everything(c client, text string) []string {
	answers := []string{c.get("", typeHTML), c.get("", typeJSON)}
	for _, form := range []string{
		"action=hold_open&key=x", "action=hold_open&pipeline=x", "action=hold_open&layer=x", url.QueryEscape(text) + "=x",
		"action=hold_open&key=" + url.QueryEscape(text), "action=hold_open&key=x" + url.QueryEscape(text),
	} {
		answers = append(answers, c.post(form).Body.String(), c.post(form, "Accept", typeJSON).Body.String())
	}
	return answers
}

func TestNoFieldShowsASecret(t *testing.T) {
	redacting := withControls()
	redacting.Redact = strings.NewReplacer("hunter2", "[customer]").Replace
	for text, opts := range map[string]Options{"https://ana:hunter2@a.test/?k=hunter2": withControls(), "of hunter2": redacting} {
		for _, answer := range everything(everywhere(t, opts, text), text) {
			assert.NotContains(t, answer, "hunter2")
		}
	}
}

func TestNoFieldBecomesMarkup(t *testing.T) {
	const text = "'\"><img src=x>\u202e\x00\xff"
	c := everywhere(t, withControls(), text)
	assert.NotContains(t, c.get("q="+url.QueryEscape("\"><img"), typeHTML), "<img")
	assert.NotContains(t, c.get("", typeHTML), "<img")
	for _, answer := range everything(c, text) {
		assert.True(t, utf8.ValidString(answer))
		assert.False(t, strings.ContainsAny(answer, "\u202e\x00"))
	}
}

func TestNotesAndKeysAreKeptWhole(t *testing.T) {
	const note = "expired token: see https://tracker.test/?id=7"
	c := newClient(t, withControls(), keyed(pipeline.Options{}, "user:a@x.example", "user:b@x.example"))
	c.mustPost("action=hold_open&key=user:a@x.example&note=" + url.QueryEscape(note))
	states := c.json("").states()
	assert.Equal(t, []string{"user:a@x.example", "user:b@x.example"}, mapped(states, func(s stateView) string { return s.Key }))
	assert.Equal(t, note, states[0].Hold.Note)
}

func TestQueryCannotGuessAtHiddenText(t *testing.T) {
	const text = "https://a.test/?k=hunter2"
	c := everywhere(t, Options{}, text)
	require.NotEmpty(t, c.json("q=a.test").Pipelines)
	for _, query := range []string{"q=hunter", "pipeline=" + url.QueryEscape(text), "instance=" + url.QueryEscape(text), "layer=" + url.QueryEscape(text)} {
		a := c.json(query)
		assert.Empty(t, a.Pipelines, query)
		assert.NotContains(t, whats(a.Events), "circuit opened", query)
	}
}

func TestOrderAndIDsTellNothingOfHiddenText(t *testing.T) {
	source := fixed(withKeys("p", numbered("https://a.test/?k=%02d", 20)...))
	ids := func() []string {
		return mapped(newClient(t, Options{}, source).json("").states(), func(s stateView) string { return s.ID })
	}
	first := ids()
	assert.True(t, slices.IsSorted(first))
	assert.NotContains(t, ids(), first[0])
}

func TestAlteredKeysAreHeldByID(t *testing.T) {
	long := strings.Repeat("k", 300)
	for key, shown := range map[string]string{"https://a.test/?k=1": "https://a.test/?…", "a\x00": `a\x00`, long: long[:224] + "…"} {
		p := keyed(pipeline.Options{}, key)
		c := newClient(t, withControls(), p)
		state := c.json("").states()[0]
		assert.Equal(t, shown, state.Key)
		assert.True(t, state.Altered)

		w := c.post("action=hold_open&key=" + url.QueryEscape(shown))
		assert.Equal(t, http.StatusNotFound, w.Code)
		assert.Contains(t, w.Body.String(), "(id="+state.ID+")")
		c.mustPost("action=hold_open&id=" + state.ID)
		assert.ErrorIs(t, call(p, key, nil), outcome.ErrRejected)
	}
}

func TestHistoryDoesNotCutASecretInTwo(t *testing.T) {
	opts := Options{History: NewHistory(), Redact: strings.NewReplacer("hunter2", "[customer]").Replace}
	c := newClient(t, opts)
	for pad := maxStored - 30; pad < maxStored; pad++ {
		opts.History.Handle(t.Context(), telemetry.Event{Name: "Custom", Key: strings.Repeat("k", pad), Reason: strings.Repeat("x", pad) + " hunter2 https://hunter3@a.test"})
		assert.NotContains(t, c.get("", typeJSON), "hun")
	}
}

func TestALongHoldReadsInDaysAndItsFormCanSendItBack(t *testing.T) {
	c := newClient(t, withControls(), keyed(pipeline.Options{}, "eu"))
	c.mustPost("action=hold_open&key=eu&for=27036h53m")
	page := c.get("", typeHTML)
	assert.Contains(t, page, "1,127 days left")
	left := regexp.MustCompile(`data-left="(.*?)"`).FindStringSubmatch(page)
	require.NotNil(t, left)
	c.mustPost("action=hold_open&key=eu&for=" + url.QueryEscape(left[1]))
	assert.Equal(t, "72h", formatLeft(72*time.Hour))
}
