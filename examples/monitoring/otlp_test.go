package main

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collogs "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	colmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	coltrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// exported returns what a collector has after mixed traffic and a shutdown.
func exported(t *testing.T) *collector {
	t.Helper()
	c := startCollector(t)
	s := startService(t, map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT": c.url, "OTEL_EXPORTER_OTLP_HEADERS": "tenant=blue", "OTEL_SERVICE_NAME": "shop",
	})
	s.mixedTraffic(t)
	require.NoError(t, s.stop())
	return c
}

func TestOTLPMetricsHaveNamesUnitsAndCounts(t *testing.T) {
	var request colmetrics.ExportMetricsServiceRequest
	exported(t).decode(t, "/v1/metrics", &request)
	last := request.ResourceMetrics[len(request.ResourceMetrics)-1] // the sums are cumulative
	assert.Equal(t, "shop", pick(last.Resource.Attributes, "service.name"))
	require.Len(t, last.ScopeMetrics, 1)

	keys := []string{"pipeline.name", "strategy.name", "event.severity", "error.type"}
	got, slept := map[string]map[string]int{}, 0.0
	for _, m := range last.ScopeMetrics[0].Metrics {
		counts := map[string]int{}
		got[m.Name+" "+m.Unit] = counts
		for _, p := range m.GetHistogram().GetDataPoints() {
			counts[pick(p.Attributes, keys...)] += int(p.Count)
			assert.Len(t, p.ExplicitBounds, 20)
			if m.Name == "resilience.strategy.retry.delay" && pick(p.Attributes, "strategy.kind") == "retry" {
				slept += p.GetSum()
			}
		}
		for _, p := range m.GetGauge().GetDataPoints() {
			counts[pick(p.Attributes, "pipeline.name", "strategy.state")]++
		}
		for _, p := range m.GetSum().GetDataPoints() {
			if m.GetSum().IsMonotonic {
				counts[pick(p.Attributes, keys...)] += int(p.GetAsInt())
			} else {
				counts[pick(p.Attributes, "pipeline.name", "strategy.state")]++
			}
			assert.Equal(t, metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE, m.GetSum().AggregationTemporality)
		}
	}
	retries := map[string]int{
		"stock again Warning unavailable": 5, "report report-ready Warning not_found": 2, "report report-ready Warning": 6,
	}
	limiters := map[string]int{"price": 1, "export": 1}
	assert.Equal(t, map[string]map[string]int{
		"resilience.pipeline.duration s": {
			"stock Information": 2, "stock Warning unavailable": 1,
			"report Information": 1, "report Warning wait_attempts_exceeded": 1,
		},
		"resilience.strategy.attempt.duration s": {
			"stock again Information": 2, "stock again Warning unavailable": 5, "stock again Error unavailable": 1,
			"report report-ready Information": 1, "report report-ready Warning not_found": 2,
			"report report-ready Warning": 6, "report report-ready Error": 1,
		},
		"resilience.strategy.retry.delay s":            retries,
		"resilience.strategy.events {event}":           retries,
		"resilience.cache.calls {call}":                {"rates cache": 0},
		"resilience.balancer.endpoint.calls {call}":    {"export balancer": 0},
		"resilience.balancer.endpoint.failures {call}": {"export balancer": 0},
		// For a gauge or an up-down counter, the count is of series.
		"resilience.breaker.circuits {circuit}": {
			"price closed": 1, "price open": 1, "price half_open": 1, "price isolated": 1,
			"shipping closed": 1, "shipping open": 1, "shipping half_open": 1, "shipping isolated": 1,
		},
		"resilience.balancer.endpoints {endpoint}":       {"export serving": 1, "export ejected": 1, "export resting": 1, "export drained": 1},
		"resilience.limiter.limit {call}":                limiters,
		"resilience.limiter.in_flight {call}":            limiters,
		"resilience.limiter.queued {call}":               {"price": 1, "export": 1, "summary": 1},
		"resilience.balancer.endpoint.status {endpoint}": {"export serving": 2, "export ejected": 2, "export resting": 2, "export drained": 2},
		"resilience.cache.size {unit}":                   {"rates": 1},
		"resilience.cache.refreshes {call}":              {"rates": 1},
		"resilience.limiter.tokens {token}":              {"summary": 1},
		"resilience.limiter.paused {key}":                {"summary": 1},
		"resilience.limiter.queue_delay s":               limiters,
	}, got)
	assert.InDelta(t, (0.002+0.004)+(0.002+0.004+0.008), slept, 1e-9)
}

func TestOTLPLogsHaveSeveritiesAndPointAtExportedSpans(t *testing.T) {
	c := exported(t)
	var request collogs.ExportLogsServiceRequest
	c.decode(t, "/v1/logs", &request)
	spans, got := spansByID(t, c), map[string]int{}
	for _, r := range request.ResourceLogs {
		assert.Equal(t, "shop", pick(r.Resource.Attributes, "service.name"))
		for _, scope := range r.ScopeLogs {
			for _, record := range scope.LogRecords {
				span := spans[string(record.SpanId)]
				assert.Equal(t, span.GetTraceId(), record.TraceId)
				got[fmt.Sprintf("%s %d %s in %q", record.EventName, record.SeverityNumber, record.SeverityText, span.GetName())]++
			}
		}
	}
	// In OTLP, DEBUG is 5, INFO 9, WARN 13 and ERROR 17.
	assert.Equal(t, map[string]int{
		`PipelineExecuting 5 Debug in ""`:                 5,
		`PipelineExecuted 9 Information in ""`:            3,
		`PipelineExecuted 13 Warning in ""`:               2,
		`ExecutionAttempt 9 Information in "GetStock"`:    2,
		`ExecutionAttempt 13 Warning in "GetStock"`:       5,
		`ExecutionAttempt 17 Error in "GetStock"`:         1,
		`OnRetry 13 Warning in "GetStock"`:                5,
		`ExecutionAttempt 9 Information in "AwaitReport"`: 1,
		`ExecutionAttempt 13 Warning in "AwaitReport"`:    8,
		`ExecutionAttempt 17 Error in "AwaitReport"`:      1,
		`OnRetry 13 Warning in "AwaitReport"`:             8,
	}, got)
}

func TestOTLPSpansNestEachAttemptInItsCall(t *testing.T) {
	spans, got := spansByID(t, exported(t)), map[string]int{}
	for _, s := range spans {
		failed := s.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR
		assert.Equal(t, failed, pick(s.Attributes, "error.type") != "", s.Name)
		got[spans[string(s.ParentSpanId)].GetName()+"/"+s.Name+" "+pick(s.Attributes, "attempt.number", "error.type")]++
	}
	assert.Equal(t, map[string]int{
		"/GetStock 0":                             2,
		"/GetStock 0 unavailable":                 1,
		"GetStock/GetStock attempt 0":             1,
		"GetStock/GetStock attempt 0 unavailable": 2,
		"GetStock/GetStock attempt 1 unavailable": 2,
		"GetStock/GetStock attempt 2":             1,
		"GetStock/GetStock attempt 2 unavailable": 1,
		"GetStock/GetStock attempt 3 unavailable": 1,
		"/AwaitReport 0":                          1,
		"/AwaitReport 0 wait_attempts_exceeded":   1,
	}, got)
}

func spansByID(t *testing.T, c *collector) map[string]*tracepb.Span {
	t.Helper()
	var request coltrace.ExportTraceServiceRequest
	c.decode(t, "/v1/traces", &request)
	spans := map[string]*tracepb.Span{}
	for _, r := range request.ResourceSpans {
		for _, scope := range r.ScopeSpans {
			for _, s := range scope.Spans {
				spans[string(s.SpanId)] = s
			}
		}
	}
	return spans
}

func TestOTLPHeadersGoWithEverySignal(t *testing.T) {
	c := exported(t)
	assert.Len(t, c.bodies, 3)
	for _, header := range c.headers {
		assert.Equal(t, "blue", header.Get("Tenant"))
	}
}

func TestOTLPSignalGoesToItsOwnEndpoint(t *testing.T) {
	shared, own := startCollector(t), startCollector(t)
	s := startService(t, map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT": shared.url + "/base/", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": own.url,
	})
	s.mixedTraffic(t)
	require.NoError(t, s.stop())
	assert.Equal(t, []string{"/base/v1/logs", "/base/v1/metrics"}, slices.Sorted(maps.Keys(shared.bodies)))
	assert.Equal(t, []string{"/"}, slices.Sorted(maps.Keys(own.bodies)))
}
