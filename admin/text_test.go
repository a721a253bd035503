package admin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

func TestScrubHidesSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"https://ana:hunter2@db.test:5432/x":                 "https://…@db.test:5432/x",
		"https://hunter2@db.test":                            "https://…@db.test",
		"redis://:hun@ter2@db.test":                          "redis://…@db.test",
		"postgres://ana:hun/ter?2@db.test/x":                 "postgres://…@db.test/x",
		"https://ana:hunter":                                 "https://…",
		"https://ana:hunter/x?to=a@hunter2":                  "https://…",
		"https://a.test/x?hunter2#hunter2":                   "https://a.test/x?…",
		"https://a.test#hunter2":                             "https://a.test#…",
		"https://a.test/x?to=a@hunter2":                      "https://a.test/x?…",
		"http://a.test,http://ana:hunter2@b.test":            "http://a.test,http://…@b.test",
		"http://a.test/to/http://hunter2@b.test":             "http://a.test/to/http://…@b.test",
		`Get "https://a.test/?q=a \"b hunter2": EOF`:         `Get "https://a.test/?…": EOF`,
		`"http://a.test/ then http://b.test/?hunter2" fails`: `"http://a.test/ then http://b.test/?…" fails`,
		"GET /v1/x?sig=hunter2 failed":                       "GET /v1/x?… failed",
		"ana:hunter2@tcp(db.test)/x":                         "ana:…@tcp(db.test)/x",
		"sent bearer hunter2 twice":                          "sent bearer … twice",
		"Authorization: Digest a=hunter2, b=c\nnext":         "Authorization: …\nnext",
		"Cookie: a=b; session=hunter2":                       "Cookie: …",
		"Basic YW5hOmh1bnRlcjI=":                             "Basic …",
		"host=db password=hunter2 port=1":                    "host=db password=… port=1",
		"password='hunter 2' x":                              "password=… x",
		`{"client_secret": "hun\"ter 2", "a": 1}`:            `{"client_secret": …, "a": 1}`,
		`body "{\"access_token\":\"hunter2\"}"`:              `body "{\"access_token\":…}"`,
		"X-API-Key: hunter2":                                 "X-API-Key: …",
		"bad eyJhbGciOiJIUzI1NiJ9.e30.hunter2":               "bad …",
		"tenant sk-hunter2hunter2hunter2":                    "tenant …",
		"boom\ngoroutine 7 [running]:\nmain.f()":             "boom\n…",
	} {
		assert.Equal(t, want, scrub(text), text)
	}
}

func TestScrubKeepsOrdinaryText(t *testing.T) {
	for _, text := range []string{
		"https://api.test:443", "http://[::1]:80/x", "dns:///api.test:443", "https://a.test/@ana", "ana@a.test", "unix:///run/x.sock",
		"dial http://127.0.0.1:80: connection refused", `Get "http://a.test:80": EOF`, "(http://a.test:80)",
		"12 tokens: 3 left", "is it down? yes", "Basic plan", "task-0123456789abcdefgh",
	} {
		assert.Equal(t, text, scrub(text))
	}
}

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
	hold := &inspect.Hold{Action: inspect.HoldOpen, Note: text}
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

func TestSettingWithASecretsNameIsHidden(t *testing.T) {
	p := withKeys("custom")
	p.Layers[0].Settings = []inspect.Setting{{Name: "Redis.Password", Value: "hunter2"}, {Name: "MaxTokens", Value: "9"}, {Name: "Key", Value: "set"}}
	settings := newClient(t, Options{}, fixed(p)).json("").Pipelines[0].Layers[0].Settings
	assert.Equal(t, []string{"…", "9", "set"}, mapped(settings, func(s inspect.Setting) string { return s.Value }))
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
