package main

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The steps share one Prometheus, which takes seconds to find its target. They
// walk the files, so a new panel or alert needs only traffic that reaches it.
func TestPrometheus(t *testing.T) {
	s, troubled := startService(t, nil), startTroubled(t)
	p := startPrometheus(t, s.addr, troubled.addr)
	t.Run("promtool accepts the rules and their tests", checkWithPromtool) // It fills the wait for the first scrape.

	executions := 0
	scraped := func(t *testing.T, more int) {
		t.Helper()
		executions += more
		await(t, "a scrape", func() bool {
			return p.total(t, "resilience_pipeline_duration_seconds_count") == float64(executions)+float64(troubled.executions.Load())
		})
	}

	// A rate needs a sample from before the traffic, so each kind comes twice.
	// The second time it is enough to pass the storm's floor.
	const few, many = 1, 20
	t.Run("polling by a named waiter sets off no alert", func(t *testing.T) {
		for _, n := range []int{few, many} {
			for range n {
				s.call(t, "/report?pending=5", http.StatusOK)
			}
			scraped(t, n)
		}
		for _, r := range p.rules(t) {
			if r.Type == "alerting" {
				assert.Equal(t, "inactive", r.State, r.Name)
			}
		}
	})

	for _, n := range []int{few, many} {
		for range n {
			s.mixedTraffic(t)
		}
		scraped(t, 5*n)
	}

	t.Run("counts are exact", func(t *testing.T) {
		for expr, perRound := range map[string]float64{
			`resilience_strategy_events_total{strategy_kind="retry", event_name="OnRetry"}`:                     5,
			`resilience_strategy_events_total{strategy_kind="retry", event_name="OnRetry", attempt_number="2"}`: 1,
			`resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry"}`:                         8,
			`resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", event_severity="Error"}`: 1,
			`resilience_strategy_events_total{strategy_name="report-ready", event_name="OnRetry"}`:              5 + 8,
			`resilience_strategy_retry_delay_seconds_sum{pipeline_name="stock"}`:                                0.020,
			`resilience_pipeline_duration_seconds_count{error_type="wait_attempts_exceeded"}`:                   1,
		} {
			assert.InDelta(t, perRound*(few+many), p.total(t, expr), 1e-9, expr)
		}
	})

	// The budget runs out in the 17th call, and the 20th opens the circuit.
	s.fillExport(t)
	for _, n := range []int{1, 17, 2} {
		for range n {
			s.call(t, "/price?failures=99", http.StatusBadGateway)
			s.call(t, "/export", http.StatusServiceUnavailable)
		}
		s.call(t, "/rates", http.StatusOK)
		troubled.suffer(t)
		scraped(t, 2*n+1)
	}
	assert.Contains(t, s.call(t, "/price", http.StatusServiceUnavailable), "circuit is open")
	s.call(t, "/summary?tokens=200", http.StatusOK)
	s.call(t, "/summary?tokens=200000", http.StatusBadGateway)
	assert.Contains(t, s.call(t, "/summary", http.StatusServiceUnavailable), "rate limit reached")
	scraped(t, 4)

	t.Run("gauges are exact", func(t *testing.T) {
		for expr, want := range map[string]float64{
			`resilience_breaker_circuits{pipeline_name="price", strategy_state="open"}`:               1,
			`resilience_breaker_circuits{pipeline_name="price"}`:                                      1,
			`resilience_limiter_limit{pipeline_name="export"}`:                                        2,
			`resilience_limiter_in_flight{pipeline_name="export"}`:                                    2,
			`resilience_limiter_paused{pipeline_name="summary"}`:                                      1,
			`resilience_limiter_queued{pipeline_name="export"}`:                                       2,
			`resilience_balancer_endpoint_status{pipeline_name="replicas", strategy_state="ejected"}`: 1,
			`resilience_balancer_endpoint_calls_total{pipeline_name="replicas"}`:                      3 * troubledCalls,
			`resilience_cache_calls_total{pipeline_name="stale", strategy_state="stale"}`:             3 * troubledCalls,
		} {
			assert.InDelta(t, want, p.total(t, expr), 0, expr)
		}
	})

	t.Run("the alerts see the parts of the standard stack", func(t *testing.T) {
		p.rules(t)
		var active []string
		for _, s := range p.query(t, `ALERTS{pipeline_name="price"}`) {
			active = append(active, s.labels["alertname"]+" "+s.labels["strategy_name"])
		}
		assert.ElementsMatch(t, []string{
			"HoldfastRetryStorm retry", "HoldfastRetriesExhausted retry", "HoldfastBudgetExhausted retry", "HoldfastCircuitOpen breaker",
		}, active)
	})

	t.Run("each trouble sets off its own alert, and a drain none", func(t *testing.T) {
		var active []string
		for _, s := range p.query(t, `ALERTS{pipeline_name!~"stock|report|price|export|summary"}`) {
			active = append(active, strings.TrimSpace(s.labels["pipeline_name"]+" "+s.labels["alertname"]+" "+s.labels["balancer_endpoint"]))
		}
		assert.ElementsMatch(t, []string{
			"replicas HoldfastEndpointEjected down", "lone HoldfastEndpointEjected down", "lone HoldfastPoolDown",
			"fallback HoldfastFailuresHidden", "stale HoldfastFailuresHidden", "refresh HoldfastFailuresHidden",
			"quota HoldfastRedisUnavailable", "file HoldfastReloadRefused", "mail HoldfastBatchPaused",
		}, active)
	})

	t.Run("every rule reads real series and every alert is set off", func(t *testing.T) {
		for _, r := range p.rules(t) {
			assert.Equal(t, "ok", r.Health, "%s: %s", r.Name, r.LastError)
			checkQuery(t, p, r.Query)
			if r.Type == "alerting" {
				assert.Contains(t, []string{"pending", "firing"}, r.State, r.Name)
			}
		}
	})

	t.Run("every query of the dashboard has data", func(t *testing.T) { checkDashboard(t, p) })

	t.Run("every query in the docs has data", func(t *testing.T) {
		blocks := regexp.MustCompile("(?s)```promql\n(.*?)```").FindAllStringSubmatch(read(t, docs+"telemetry.md"), -1)
		require.NotEmpty(t, blocks)
		for _, block := range blocks {
			checkQuery(t, p, block[1])
		}
	})
}

var selector = regexp.MustCompile(`[\w:]*resilience_[\w:]+(\{[^}]*\})?`)

// checkQuery wants a result above zero. Since "or" and "unless" would hide a
// misspelled name, it also wants a series for each selector.
func checkQuery(t *testing.T, p *promServer, expr string) []sample {
	t.Helper()
	for _, s := range selector.FindAllString(expr, -1) {
		assert.NotEmpty(t, p.query(t, s), "no series matches %s", s)
	}
	samples := p.query(t, expr)
	assert.True(t, slices.ContainsFunc(samples, func(s sample) bool { return s.value > 0 }), "%s gives %v", expr, samples)
	return samples
}
