package registry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/registry"
)

func TestAReloadKeepsACachesValues(t *testing.T) {
	clock := clockwork.NewFakeClock()
	r := newRegistry(t, pipeline.Options{Clock: clock}, registry.Func[string]("bytes", func(s string) int { return len(s) }))
	load(t, r, "cache: {key: tenant, ttl: 1h}")
	values, err := r.Cache("p")
	require.NoError(t, err)
	texts, numbers := get[string](t, r), get[int](t, r)
	seven := func(context.Context) (int, error) { return 7, nil }
	both := func() []int { return []int{calls(t, texts, succeed), calls(t, numbers, seven)} }
	assert.Equal(t, []int{1, 1}, both(), "handles of two types do not share a value")

	load(t, r, "cache: {key: tenant, ttl: 1m, max_stale: 1h, max_size: 100, weight: bytes}, timeout: {}")
	assert.Equal(t, []int{0, 0}, both())
	clock.Advance(time.Minute)
	stale, err := texts.Execute(t.Context(), fail)
	require.NoError(t, err)
	assert.Equal(t, "ok", stale)

	values.Invalidate("a")
	assert.Equal(t, []int{1, 1}, both())
	values.InvalidateAll()
	load(t, r, "cache: {key: tenant, max_size: 1, weight: bytes}")
	assert.Equal(t, []int{1, 1}, []int{calls(t, texts, succeed), calls(t, texts, succeed)}, "the value is too heavy")
	require.NoError(t, values.Shutdown(t.Context()))
	load(t, r, "")
	assert.NotPanics(t, values.InvalidateAll)
}

// reloadable returns a pipeline whose key functions and headers all give "42".
func reloadable(t *testing.T, strategies string) (*registry.Registry, *pipeline.Pipeline[string]) {
	t.Helper()
	same := func(context.Context) string { return "42" }
	r := newRegistry(t, pipeline.Options{}, registry.Func[any]("org", same), registry.Func[any]("user", same),
		registry.Func[string]("expiry", func(string) (time.Duration, bool) { return 15 * time.Second, true }),
		registry.Func[string]("fake", func() string { return "fake" }),
		registry.Func[string]("spare", func(predicate.Arguments[string]) (string, error) { return "spare", nil }))
	load(t, r, strategies)
	p, err := registry.Get(r, "p", registry.Handling[string]{Header: func(context.Context, string) string { return "42" }})
	require.NoError(t, err)
	return r, p
}

func TestAReloadThatChangesWhatValuesMeanDropsThem(t *testing.T) {
	for _, files := range [][2]string{
		{"cache: {key: org}", "cache: {key: user}"},
		{"cache: {key: org}", "cache: {key: {header: org}}"},
		{"cache: {key: {header: X-Org}}", "cache: {key: {header: X-User}}"},
		{"cache: {key: org}", "cache: {key: org, namespace: v2}"},
		{"cache: {key: org}", "cache: {key: org, lifetime: expiry}"},
		{"cache: {key: org}, fallback: {action: spare}", "cache: {key: org}"},
		{"cache: {key: org}, chaos: {result: fake, injection_rate: 0}", "cache: {key: org}"},
	} {
		r, p := reloadable(t, files[0])
		for i := range 4 {
			load(t, r, files[i%2])
			assert.Equal(t, 1, calls(t, p, succeed), files)
			load(t, r, files[i%2]+", timeout: {}")
			require.Error(t, r.Load(t.Context(), file(files[1-i%2]+", nonsense: {}")))
			assert.Zero(t, calls(t, p, succeed), files)
		}
	}
}

func TestACallOnAnOlderFileGivesNoValueToANewKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, p := reloadable(t, "cache: {key: org, max_refreshes: 1}")
		older, err := registry.From(r.File(), "p", registry.Handling[string]{})
		require.NoError(t, err)
		ofOrg := func(context.Context) (string, error) { time.Sleep(time.Second); return "the org's", nil }
		calls(t, p, ofOrg)
		time.Sleep(50 * time.Second)
		_, err = p.Execute(t.Context(), ofOrg) // This starts a refresh.
		require.NoError(t, err)

		load(t, r, "cache: {key: user, max_refreshes: 1}")
		go calls(t, older, ofOrg)
		for range 2 {
			synctest.Wait()
			got, err := p.Execute(t.Context(), succeed)
			require.NoError(t, err)
			assert.Equal(t, "ok", got)
			time.Sleep(2 * time.Second)
		}
	})
}

func TestAFileNamesALifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, texts := reloadable(t, "cache: {key: org, lifetime: expiry}")
		numbers, seven := get[int](t, r), func(context.Context) (int, error) { return 7, nil }
		for _, want := range [][]int{{1, 1}, {1, 0}} {
			assert.Equal(t, want, []int{calls(t, texts, succeed), calls(t, numbers, seven)}, "another type keeps the ttl")
			time.Sleep(15 * time.Second)
		}
	})
}

func TestASoftTimeoutInAFileLetsItsCallFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, p := reloadable(t, "cache: {key: org, max_stale: 1h, soft_timeout: 200ms, refresh_timeout: 5s}")
		slow := func(ctx context.Context) (string, error) {
			return "new", pipeline.From(ctx).Sleep(300 * time.Millisecond)
		}
		calls(t, p, succeed)
		time.Sleep(time.Minute)
		for _, want := range []string{"ok", "new"} {
			got, err := p.Execute(t.Context(), slow)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			time.Sleep(time.Second)
		}
		require.NoError(t, r.Shutdown(t.Context()))
	})
}

func TestAMistakeInACacheHasItsKey(t *testing.T) {
	for layers, want := range map[string]string{
		"cache: {}":                                 "cache.key is",
		"cache: {key: tenant, max_size: 0}":         "cache.max_size is 0",
		"cache: {key: tenant, soft_timeout: 1s}":    "cache.soft_timeout has no effect without max_stale",
		"cache: {key: tenant, refresh_timeout: 1s}": "cache.refresh_timeout has no effect without max_refreshes",
	} {
		assert.ErrorContains(t, newRegistry(t, pipeline.Options{}).Load(t.Context(), file(layers)), want)
	}
}
