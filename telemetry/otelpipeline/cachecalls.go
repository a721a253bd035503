package otelpipeline

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/internal/label"
)

// cacheCalls counts the answers of caches from their events. A store's own counts go with
// the store, so a reading of them would miss its last calls, and fall when it is replaced.
type cacheCalls struct{ counter metric.Int64Counter }

// start shows the series of a new cache at 0, so that a rate has a sample from before the first call.
func (c cacheCalls) start(source telemetry.Source, readings []telemetry.Gauge) {
	for _, r := range readings {
		if r.Name == telemetry.GaugeCacheCalls {
			c.counter.Add(context.Background(), 0, cacheAnswer(source, r.State)...)
		}
	}
}

// cacheAnswer returns the attributes of the answers in one state.
func cacheAnswer(source telemetry.Source, state string) []metric.AddOption {
	return []metric.AddOption{metric.WithAttributes(appendText(sourceAttributes(nil, source), label.State, state)...)}
}

// cacheState returns the state of the answer that an event reports, or "" for any other event. Their
// constants are in package cache, which programs need not link.
func cacheState(event string) string {
	switch event {
	case "OnCacheHit":
		return "hit"
	case "OnCacheMiss":
		return "miss"
	case "OnCacheShared":
		return "shared"
	case "OnCacheStale":
		return "stale"
	}
	return ""
}
