package admin

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// These bound the page. A link or the filter leads to the rest, and JSON has it all.
const (
	maxPagePipelines = 30
	maxPageHolds     = 100
	maxPageRoutes    = 100
	// openEvents is how many events of a list are in view before it is unfolded.
	openEvents = 4
)

// page renders reports. Its style and script are inline, so that one URL serves everything.
type page struct {
	template *template.Template
	policy   string
}

func newPage() *page {
	// A browser hashes an element's text after it has made every line end in "\n".
	style, script := strings.ReplaceAll(pageCSS, "\r\n", "\n"), strings.ReplaceAll(pageJS, "\r\n", "\n")
	return &page{
		template: template.Must(template.New("page").Funcs(template.FuncMap{
			"style":   func() template.CSS { return template.CSS(style) },
			"script":  func() template.JS { return template.JS(script) },
			"count":   options.Count[int],
			"count64": options.Count[int64],
			"plural":  options.Plural[int],
			"seconds": formatSeconds,
			"left":    formatLeft,
			"bounds":  formatBounds,
			"label":   pipelineLabel,
			"words":   wordsFor,
			"reading": formatReading,
			"fold":    func(list []eventView) folded[eventView] { return fold(list, openEvents) },
			"actions": func() []inspect.Action {
				return []inspect.Action{inspect.HoldOpen, inspect.HoldClosed, inspect.Drain, inspect.RetriesOff}
			},
		}).Parse(pageHTML)),
		policy: "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
			"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (p *page) write(w http.ResponseWriter, r *report) {
	var body bytes.Buffer
	if err := p.template.Execute(&body, r); err != nil {
		http.Error(w, "the page cannot be rendered", http.StatusInternalServerError)
		return
	}
	write(w, http.StatusOK, typeHTML+"; charset=utf-8", body.Bytes())
}

// The template calls the methods below.

// folded is a list in two parts: what is shown in full, and the rest.
type folded[T any] struct{ First, Rest []T }

func fold[T any](list []T, n int) folded[T] {
	n = min(n, len(list))
	return folded[T]{list[:n], list[n:]}
}

func (r *report) PageHolds() folded[holdView] { return fold(r.Holds, maxPageHolds) }

// HasFileHolds reports whether some holds are from a file.
func (r *report) HasFileHolds() bool {
	return slices.ContainsFunc(r.Holds, func(v holdView) bool { return v.FromFile })
}

func (r *report) PageRoutes() folded[routeView] { return fold(r.Routes, maxPageRoutes) }

func (r *report) PagePipelines() folded[pipelineView] { return fold(r.Pipelines, maxPagePipelines) }

// Ending returns the action that ends the hold.
func (v holdView) Ending() inspect.Action {
	if v.Action == inspect.RetriesOff {
		return inspect.RetriesOn
	}
	return inspect.Release
}

// WarningsOf returns the warnings about the named layer.
func (v pipelineView) WarningsOf(layer string) []inspect.Warning {
	return slices.DeleteFunc(slices.Clone(v.Warnings), func(w inspect.Warning) bool { return w.Layer != layer })
}

// OtherWarnings returns the warnings whose layer is not on the page.
func (v pipelineView) OtherWarnings() []inspect.Warning {
	return slices.DeleteFunc(slices.Clone(v.Warnings), func(w inspect.Warning) bool {
		return slices.ContainsFunc(v.Layers, func(l layerView) bool { return l.Name == w.Layer })
	})
}

// Verb is the text of the button.
func (c controlView) Verb() string {
	switch {
	case c.Hold != nil:
		return "Change"
	case len(c.Actions) == 1:
		return wordsFor(c.Actions[0]).Order
	}
	return "Hold"
}

// IsExplained reports whether one of the two verdicts already gives the reason for the health.
func (v pipelineView) IsExplained() bool {
	return v.Reason == "" || v.Reason == v.Callers.Reason || v.Reason == v.Dependency.Reason
}

// SaysItTwice reports whether the error only repeats the reason, as for a built-in refusal.
func (v eventView) SaysItTwice() bool {
	return v.Reason != "" && (v.What == wordsRefused || v.What == wordsWouldRefuse)
}

// pager says which of a layer's states are in view, and links to the others.
type pager struct{ Text, Previous, Next string }

// Pager returns nil if all the layer's states are in view.
func (r *report) Pager(p pipelineView, l layerView) *pager {
	if len(l.States) == l.Total {
		return nil
	}
	q := r.Query
	link := func(offset int) string {
		return q.Link("pipeline", p.Name, "instance", p.Instance, "layer", l.Name, "offset", strconv.Itoa(offset))
	}
	start := min(q.Offset, l.Matched)
	end := start + len(l.States)
	v := &pager{Text: "Showing " + options.Count(len(l.States))}
	if start > 0 {
		v.Previous = link(max(start-q.Limit, 0))
		if end > start {
			v.Text = "Showing " + options.Count(start+1) + "–" + options.Count(end)
		}
	}
	if end < l.Matched {
		v.Next = link(end)
	}
	v.Text += " of " + options.Count(l.Matched)
	if l.Matched < l.Total {
		v.Text += " that match, out of " + options.Count(l.Total)
	}
	return v
}
