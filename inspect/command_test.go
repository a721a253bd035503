package inspect_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/redact"
)

// steered returns a pipeline of the layers, and the commands that reach its Control.
func steered(layers ...inspect.Layer) (inspect.Pipeline, *[]inspect.Command) {
	got := new([]inspect.Command)
	return inspect.Pipeline{Layers: layers, Control: func(_ context.Context, c inspect.Command) error {
		*got = append(*got, c)
		return nil
	}}, got
}

func circuits(name string, keys ...string) inspect.Layer {
	l := inspect.Layer{Name: name}
	for _, key := range keys {
		l.States = append(l.States, inspect.State{Key: key, Actions: []inspect.Action{inspect.HoldOpen}})
	}
	return l
}

func TestApplyRefusesABadCommand(t *testing.T) {
	p, got := steered(circuits("outer", "a", "b"), circuits("inner", "b"), inspect.Layer{Name: "timeout"})
	for want, c := range map[string]inspect.Command{
		"the action is missing":                        {Key: "a"},
		"is -1s: must not be negative":                 {Action: inspect.HoldOpen, Key: "a", For: -time.Second},
		"the note has 201 characters":                  {Action: inspect.HoldOpen, Key: "a", Note: strings.Repeat("n", 201)},
		"retries_off is for a whole pipeline":          {Action: inspect.RetriesOff, Key: "a"},
		"retries_on is for a whole pipeline":           {Action: inspect.RetriesOn, Layer: "outer"},
		"retries are not off":                          {Action: inspect.RetriesOn},
		`name one of "outer", "inner"`:                 {Action: inspect.HoldOpen, Key: "b"},
		`has "outer", "inner", "timeout"`:              {Action: inspect.HoldOpen, Layer: "breaker", Key: "a"},
		`the nearest keys are "b"`:                     {Action: inspect.HoldOpen, Layer: "inner", Key: "a"},
		"nothing there is held":                        {Action: inspect.Release, Key: "a"},
		`nothing there accepts the action "drain"`:     {Action: inspect.Drain, Key: "a"},
		`nothing there accepts the action "explode"`:   {Action: "explode", Key: "a"},
		`nothing there accepts the action "hold_open"`: {Action: inspect.HoldOpen, Layer: "timeout"},
	} {
		require.ErrorContains(t, p.Apply(t.Context(), c), want)
	}
	var noContext context.Context
	require.ErrorContains(t, p.Apply(noContext, inspect.Command{Action: inspect.RetriesOff}), "context is nil")
	assert.Empty(t, *got)
}

func TestApplyWantsConfirmingToDrainTheOnlyEndpointThatIsNotShutOut(t *testing.T) {
	pool := inspect.Layer{Name: "balancer"}
	for _, key := range []string{"a", "b"} {
		pool.States = append(pool.States, inspect.State{Kind: "endpoint", Key: key, Status: "serving", Actions: []inspect.Action{inspect.Drain}})
	}
	breaker := circuits("breaker", "a", "b")
	breaker.States[0].Health = inspect.Failing
	p, got := steered(pool, breaker)
	require.ErrorIs(t, p.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "b"}), inspect.ErrUnconfirmed)
	assert.Empty(t, *got)
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "a"}))
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "b", Confirmed: true}))

	p, _ = steered(breaker, pool)
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "b"}), "an outer circuit is not the endpoint's")
}

func TestApplyFindsTheOneLayerWithTheKey(t *testing.T) {
	held := circuits("inner", "b")
	held.States[0].Hold = &inspect.Hold{Action: inspect.HoldOpen}
	p, got := steered(circuits("outer", "a", "a", "b"), held)
	note := strings.Repeat("障", inspect.MaxNote)
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "a", For: time.Hour, Note: note}))
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Layer: "outer", Key: "b"}))
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.Release, Key: "b"}))
	assert.Equal(t, []inspect.Command{
		{Action: inspect.HoldOpen, Layer: "outer", Key: "a", For: time.Hour, Note: note},
		{Action: inspect.HoldOpen, Layer: "outer", Key: "b"},
		{Action: inspect.Release, Layer: "inner", Key: "b"},
	}, *got)

	p.Control = func(context.Context, inspect.Command) error { return errDown }
	assert.ErrorIs(t, p.Apply(t.Context(), inspect.Command{Action: inspect.RetriesOff}), errDown)
}

func nearTo(t *testing.T, key string, layers ...inspect.Layer) []string {
	t.Helper()
	p, _ := steered(layers...)
	var unknown *inspect.UnknownKeyError
	require.ErrorAs(t, p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: key}), &unknown)
	require.Equal(t, key, unknown.Key)
	return unknown.Near
}

func TestTheNearestOfManyKeysComesFirst(t *testing.T) {
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprintf("http://host%d.test:8080", i)
	}
	began := time.Now()
	for typed, want := range map[string]string{
		"host42.test:8080":          "http://host42.test:8080",
		"HOST4242.test":             "http://host4242.test:8080",
		"https://host999.test:8080": "http://host999.test:8080",
	} {
		near := nearTo(t, typed, circuits("breaker", keys...))
		require.Len(t, near, 5)
		assert.Equal(t, want, near[0])
	}
	assert.Less(t, time.Since(began), 20*time.Second, "the limit allows for the race detector on a busy machine")
}

func TestANearKeyIsNamedOnce(t *testing.T) {
	assert.Equal(t, []string{"ab", "abc"}, nearTo(t, "", circuits("one", "abc", "ab"), circuits("two", "ab")))
}

func TestAnUnknownKeysErrorIsShortAndOnOneLine(t *testing.T) {
	p, _ := steered(circuits("breaker", "a\nb"))
	err := p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: strings.Repeat("k", 1<<20)})
	require.ErrorContains(t, err, `"a\nb"`)
	assert.Less(t, len(err.Error()), 500)
}

func TestACommandForAnotherHoldIsRefused(t *testing.T) {
	first := &inspect.Hold{Action: inspect.HoldOpen, Since: time.Unix(1, 0)}
	layer := circuits("breaker", "free", "held")
	layer.States[1].Hold = &inspect.Hold{Action: inspect.HoldOpen, Since: time.Unix(2, 0)}
	p, got := steered(layer)
	for _, c := range []inspect.Command{
		{Action: inspect.HoldOpen, Key: "held", Seen: "none"},
		{Action: inspect.HoldOpen, Key: "held", Seen: first.Tag()},
		{Action: inspect.HoldOpen, Key: "free", Seen: first.Tag()},
		{Action: inspect.Release, Key: "held", Seen: first.Tag()},
		{Action: inspect.Release, Key: "free", Seen: first.Tag()},
		{Action: inspect.RetriesOff, Seen: first.Tag()},
		{Action: inspect.RetriesOn, Seen: first.Tag()},
	} {
		require.ErrorIs(t, p.Apply(t.Context(), c), inspect.ErrChanged, c)
	}
	assert.Empty(t, *got)
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "free", Seen: "none"}))
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.Release, Key: "held", Seen: layer.States[1].Hold.Tag()}))
}

func TestAFingerprintIsNamedByItsFullText(t *testing.T) {
	shown := redact.Fingerprint("sk-hunter2")
	p, got := steered(circuits("breaker", shown))
	require.NoError(t, p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "sk-hunter2"}))
	assert.Equal(t, []inspect.Command{{Action: inspect.HoldOpen, Layer: "breaker", Key: shown}}, *got)
	err := p.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "sk-hunter3"})
	require.ErrorContains(t, err, shown)
	assert.NotContains(t, err.Error(), "hunter")
}
