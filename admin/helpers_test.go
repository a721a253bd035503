package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/telemetry"
)

var errDown = errors.New("the dependency is down")

type sourceFunc func() inspect.Snapshot

func (f sourceFunc) Snapshot() inspect.Snapshot { return f() }

func fixed(pipelines ...inspect.Pipeline) Source {
	return sourceFunc(func() inspect.Snapshot { return inspect.Snapshot{Pipelines: pipelines} })
}

// withKeys returns a pipeline of one layer, with a healthy circuit for each key.
func withKeys(name string, keys ...string) inspect.Pipeline {
	return inspect.Pipeline{Name: name, Layers: []inspect.Layer{{Name: "fuse", Kind: "breaker", States: mapped(keys, func(key string) inspect.State {
		return inspect.State{Kind: "circuit", Key: key, Status: "closed", Actions: []inspect.Action{inspect.HoldOpen}}
	})}}}
}

func numbered(format string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf(format, i)
	}
	return keys
}

type tenantKey struct{}

// keyed returns a real pipeline in which one failure opens a tenant's circuit.
func keyed(opts pipeline.Options, tenants ...string) *pipeline.Pipeline[int] {
	circuits := breaker.NewCircuits(breaker.CircuitsOptions{MaxKeys: 20_000, Key: func(ctx context.Context) string {
		tenant, _ := ctx.Value(tenantKey{}).(string)
		return tenant
	}})
	p := pipeline.Must(pipeline.New(opts, breaker.New(breaker.Options[int]{Circuits: circuits, ConsecutiveFailures: 1, BreakDuration: time.Hour})))
	for _, tenant := range tenants {
		_ = call(p, tenant, nil)
	}
	return p
}

func call(p *pipeline.Pipeline[int], tenant string, result error) error {
	_, err := p.Execute(context.WithValue(context.Background(), tenantKey{}, tenant), func(context.Context) (int, error) { return 0, result })
	return err
}

func heardBy(h *History, name string) pipeline.Options {
	return pipeline.Options{Name: name, Listeners: []telemetry.Listener{h}}
}

func withControls() Options {
	return Options{Controls: true, Authorize: func(*http.Request) bool { return true }}
}

// client sends requests straight to a handler.
type client struct {
	t       testing.TB
	handler http.Handler
}

func newClient(t testing.TB, opts Options, sources ...Source) client {
	t.Helper()
	h, err := NewHandler(opts, sources...)
	require.NoError(t, err)
	return client{t, h}
}

// do takes headers as names and values in turn.
func (c client) do(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(c.t.Context(), method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	c.handler.ServeHTTP(w, r)
	return w
}

func (c client) post(form string, headers ...string) *httptest.ResponseRecorder {
	return c.do(http.MethodPost, "/", form, append([]string{"Content-Type", typeForm}, headers...)...)
}

func (c client) mustPost(form string) string {
	c.t.Helper()
	w := c.post(form)
	require.Equal(c.t, http.StatusOK, w.Code, w.Body.String())
	return w.Body.String()
}

func (c client) get(query, accept string) string {
	c.t.Helper()
	w := c.do(http.MethodGet, "/?"+query, "", "Accept", accept)
	require.Equal(c.t, http.StatusOK, w.Code, w.Body.String())
	return w.Body.String()
}

// page returns the markup of the part that is refreshed, with its entities decoded.
func (c client) page(query string) string {
	c.t.Helper()
	_, live, _ := strings.Cut(c.get(query, typeHTML), "<main")
	live, _, _ = strings.Cut(live, "</main>")
	return html.UnescapeString(live)
}

// answer is a report as a client decodes it.
type answer struct {
	Problems  []string
	Counts    healthCounts
	Holds     []holdView
	Pipelines []pipelineView
	Events    []eventView
}

func (c client) json(query string) answer {
	c.t.Helper()
	var a answer
	require.NoError(c.t, json.Unmarshal([]byte(c.get(query, typeJSON)), &a))
	return a
}

func (a answer) names() []string {
	return mapped(a.Pipelines, func(p pipelineView) string { return p.Name })
}

func (a answer) states() []stateView { return a.Pipelines[0].Layers[0].States }

func (a answer) keys() []string { return mapped(a.states(), func(s stateView) string { return s.Key }) }

func whats(events []eventView) []string {
	return mapped(events, func(e eventView) string { return e.What })
}
