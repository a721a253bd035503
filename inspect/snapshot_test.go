package inspect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
)

func TestASnapshotSurvivesJSON(t *testing.T) {
	since := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	want := inspect.Snapshot{Pipelines: []inspect.Pipeline{{
		Name: "users", Instance: "eu", Hold: &inspect.Hold{Action: inspect.RetriesOff, Since: since},
		Bounds:   inspect.Bounds{Calls: 4, Time: math.MaxInt64 - 1, Caveats: []string{"but"}},
		Warnings: []inspect.Warning{{Layer: "breaker", Field: "MaxWait", Cause: "is odd"}},
		Layers: []inspect.Layer{{
			Name: "breaker", Kind: "breaker", Summary: "<b>", DryRun: true, Settings: []inspect.Setting{{Name: "MaxWait", Value: "1s"}},
			States: []inspect.State{{
				Kind: "circuit", Key: "a\"b", Status: "isolated", Health: inspect.Failing, Reason: "held",
				Readings: []inspect.Reading{{Name: "calls", Value: 0.5}}, Actions: []inspect.Action{inspect.HoldClosed},
				Hold: &inspect.Hold{Action: inspect.HoldOpen, Since: since, Until: since.Add(time.Hour), Note: "upgrade"},
			}},
		}},
	}}}
	want.Pipelines[0].Control = func(context.Context, inspect.Command) error { return nil }
	text, err := json.Marshal(want)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"health":"failing"`)
	assert.Equal(t, 1, strings.Count(string(text), `"until"`))

	var got inspect.Snapshot
	require.NoError(t, json.Unmarshal(text, &got))
	want.Pipelines[0].Control = nil
	assert.Equal(t, want, got)
	assert.ErrorContains(t, got.Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.RetriesOn}), "not from a running program")
}

func TestHealth(t *testing.T) {
	assert.Equal(t, "Health(-1) healthy degraded failing Health(3)",
		fmt.Sprint(inspect.Health(-1), inspect.Healthy, inspect.Degraded, inspect.Failing, inspect.Health(3)))
	require.ErrorContains(t, new(inspect.Health).UnmarshalText([]byte("fine")), `"fine"`)

	p := inspect.Pipeline{Layers: []inspect.Layer{{States: []inspect.State{{}}}, {}}}
	assert.Equal(t, inspect.Healthy, p.Health())
	p.Hold = new(inspect.Hold)
	assert.Equal(t, inspect.Degraded, p.Health())
	p.Layers[1].States = []inspect.State{{Health: inspect.Failing}, {}}
	assert.Equal(t, inspect.Failing, p.Health())
}

func TestAWarningReadsAsASentence(t *testing.T) {
	for want, w := range map[string]inspect.Warning{
		"retry: Delay is odd": {Layer: "retry", Field: "Delay", Cause: "is odd"},
		"retry is odd":        {Layer: "retry", Cause: "is odd"},
		"Delay is odd":        {Field: "Delay", Cause: "is odd"},
		"is odd":              {Cause: "is odd"},
	} {
		assert.Equal(t, want, w.String())
	}
}

func TestAPlaceNamesTheNearestLayerOfAKind(t *testing.T) {
	layers := []inspect.Layer{{Name: "first", Kind: "retry"}, {Name: "second", Kind: "hedge"}, {Name: "third", Kind: "timeout"}}
	at := inspect.Place{Outer: layers, Inner: layers}
	assert.Equal(t, "second", at.NearestOuter("retry", "hedge"))
	assert.Equal(t, "first", at.NearestInner("hedge", "retry"))
	assert.Empty(t, at.NearestOuter("cache")+at.NearestInner("cache"))
}
