package recipes

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
)

func TestNoRecipeHasAWarning(t *testing.T) {
	client, err := newClient()
	require.NoError(t, err)
	failover, err := newFailover("http://127.0.0.1:1", "http://127.0.0.1:2")
	require.NoError(t, err)
	metered, err := newMetered()
	require.NoError(t, err)
	handler, err := protect(http.NotFoundHandler())
	require.NoError(t, err)

	for name, recipe := range map[string]any{
		"flaky": client.Transport, "reconnect": redial, "wait": jobs, "batch": newImport(),
		"failover": failover, "quota": metered, "stale": prices, "server": handler,
	} {
		source, ok := recipe.(interface{ Snapshot() inspect.Snapshot })
		require.True(t, ok, name)
		pipelines := source.Snapshot().Pipelines
		require.NotEmpty(t, pipelines, name)
		for _, p := range pipelines {
			assert.Empty(t, p.Warnings, name)
		}
	}
}
