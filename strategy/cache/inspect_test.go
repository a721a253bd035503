package cache_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/strategy/cache"
)

func TestACacheIsDegradedWhileItServesStaleValues(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		state := func() inspect.State { return p.Snapshot().Pipelines[0].Layers[0].States[0] }
		expire(t, p)
		assert.Equal(t, "serving", state().Status)
		ask(t.Context(), p, dep.fails(errDown)).is(t, 1, cache.SourceStale)
		assert.Equal(t, []any{"serving stale", inspect.Degraded}, []any{state().Status, state().Health})
		assert.Contains(t, state().Reason, "MaxStale is 1h0m0s")
		time.Sleep(5 * time.Second)
		assert.Equal(t, inspect.Healthy, state().Health)
	})
}

func TestASnapshotHasNoKeyOrValueOfACache(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		require.NoError(t, ask(keyName.With(t.Context(), "secret"), p, dep.gives(987654321)).err)
		text, err := json.Marshal(p.Snapshot())
		require.NoError(t, err)
		assert.Contains(t, string(text), `miss","value":1}`)
		assert.NotRegexp(t, "secret|987654321", string(text))
	})
}
