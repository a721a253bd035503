package holdfast_test

import (
	"encoding/json"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/admin"
	"github.com/holdfast/holdfast/inspect"
)

func TestThePageShowsTheFile(t *testing.T) {
	note := strings.Repeat("障", inspect.MaxNote)
	path := filepath.Join(t.TempDir(), "holdfast.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`
version: 1
pipelines: {search: [standard: {}]}
clients: {"POST api.test/v1/find": {pipeline: search}, other.test/: {idempotent: true}}
server: {routes: {"GET /ping": {exempt: true}, /reports/: {priority: sheddable}}}
holds: [{action: retries_off, pipeline: search, until: 2999-01-01T00:00:00Z, note: `+note+`}]
`), 0o600))
	s, err := holdfast.Open(t.Context(), holdfast.Options{Name: "shop", File: path, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer func() { assert.NoError(t, s.Close()) }()
	get := func(page http.Handler, query, accept string) string {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?"+query, nil)
		r.Header.Set("Accept", accept)
		page.ServeHTTP(w, r)
		return w.Body.String()
	}
	snapshot := func(query string) (got inspect.Snapshot) {
		require.NoError(t, json.Unmarshal([]byte(get(s.Admin(), query, "application/json")), &got))
		return got
	}

	assert.Equal(t, []inspect.Route{
		{Pattern: "POST api.test/v1/find", Pipeline: "search"},
		{Pattern: "other.test/", Pipeline: "shop.client"},
		{Pipeline: "shop.client"},
		{Server: true, Pattern: "GET /ping", Exempt: true},
		{Server: true, Pattern: "/reports/", Pipeline: "shop.server", Priority: "sheddable"},
		{Server: true, Pipeline: "shop.server"},
	}, snapshot("").Routes)
	found := snapshot("q=/v1/find")
	require.Len(t, found.Pipelines, 1, "a route finds its pipeline")
	assert.True(t, found.Pipelines[0].Hold.FromFile)
	assert.Equal(t, note, found.Pipelines[0].Hold.Note)

	require.Error(t, s.Registry().Load(t.Context(), []byte("{version: 1, pipelines: {search: [braker: {}]}}")))
	load := snapshot("").Loads[0]
	assert.Equal(t, found.Loads[0].Loaded, load.Loaded)
	assert.Contains(t, load.Error, "braker")
	ofRegistry, err := admin.NewHandler(admin.Options{}, s.Registry())
	require.NoError(t, err)
	for _, page := range []http.Handler{s.Admin(), ofRegistry} {
		assert.Regexp(t, `(?s)failed at .* is still in force.*braker.*From the file.*POST api.test/v1/find.*GET /ping`, html.UnescapeString(get(page, "", "text/html")))
	}

	require.NoError(t, s.Registry().LoadFile(t.Context(), path))
	assert.NotContains(t, get(s.Admin(), "", "text/html"), "failed at")
}
