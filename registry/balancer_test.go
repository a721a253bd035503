package registry_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

func TestAFilesBalancerKeepsWhatItHasLearned(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	layers := func(spare string) string {
		return "balancer: {consecutive_failures: 1, break_duration: 1h, max_break_duration: 1h, endpoints: [{name: bad}, {name: " + spare +
			", tier: 1}, {name: last, tier: 2}]}, rate_limiter: {limit: 1, period: 1h, key: endpoint}"
	}
	load(t, r, layers("old"))
	p := get[string](t, r)
	var chosen []string
	call := func() {
		_, _ = p.Execute(t.Context(), func(ctx context.Context) (string, error) {
			chosen = append(chosen, balancer.Chosen(ctx))
			return "", map[string]error{"bad": errDown}[balancer.Chosen(ctx)]
		})
	}
	call()
	call()
	load(t, r, layers("new"))
	call()
	call()
	assert.Equal(t, []string{"bad", "old", "new", "last"}, chosen)
}

func TestAMistakeInAnEndpointHasItsKey(t *testing.T) {
	for layers, want := range map[string]string{
		"balancer: {endpoints: [{name: a}, {name: a}]}":          `balancer.endpoints[1].name is "a", as is that of endpoint 0`,
		"standard: {pool: {endpoints: [{name: a, weight: -1}]}}": "standard.pool.endpoints[0].weight is -1",
	} {
		require.ErrorContains(t, newRegistry(t, pipeline.Options{}).Load(t.Context(), file(layers)), want)
	}
}

func TestAWeightOfZeroInAFileIsNoCalls(t *testing.T) {
	const endpoints = "endpoints: [{name: none, weight: 0}, {name: absent}, {name: one, weight: 1}]"
	for _, layers := range []string{"balancer: {" + endpoints + "}", "standard: {pool: {" + endpoints + "}}"} {
		r := newRegistry(t, pipeline.Options{})
		load(t, r, layers)
		p, counts := get[string](t, r), map[string]int{}
		for range 1000 {
			name, err := p.Execute(t.Context(), func(ctx context.Context) (string, error) { return balancer.Chosen(ctx), nil })
			require.NoError(t, err)
			counts[name]++
		}
		assert.Zero(t, counts["none"], layers)
		assert.Greater(t, min(counts["absent"], counts["one"]), 250, layers)
	}
}
