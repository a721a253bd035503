package cache

import (
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2/stats"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events. A call that has a key reports one of the first four, by its [Source].
const (
	// OnCacheHit is Debug. Its Duration is the value's age.
	OnCacheHit = "OnCacheHit"
	// OnCacheMiss is Debug, and follows the caller's own call.
	OnCacheMiss = "OnCacheMiss"
	// OnCacheShared is Debug, and follows the wait for another caller's call.
	OnCacheShared = "OnCacheShared"
	// OnCacheStale is a Warning. Its Duration is the value's age, and Err the failure that it hides.
	OnCacheStale = "OnCacheStale"
	// OnCacheRefreshed follows a call in the background. It is Debug, or with an Err a Warning.
	OnCacheRefreshed = "OnCacheRefreshed"
)

// counters count answers by source. They are striped, so that concurrent hits do not contend.
type counters struct {
	hit, miss, shared, stale *stats.Counter
	sinceStale               atomic.Pointer[clock.Stopwatch]
}

// staleShows is how long a cache is shown as degraded after a stale answer.
const staleShows = 5 * time.Second

func (c *counters) servesStale() bool {
	since := c.sinceStale.Load()
	return since != nil && since.Elapsed() < staleShows
}

func newCounters() counters {
	return counters{hit: stats.NewCounter(), miss: stats.NewCounter(), shared: stats.NewCounter(), stale: stats.NewCounter()}
}

func (c *counters) of(source Source) (_ *stats.Counter, event string) {
	switch source {
	case SourceHit:
		return c.hit, OnCacheHit
	case SourceMiss:
		return c.miss, OnCacheMiss
	case SourceShared:
		return c.shared, OnCacheShared
	}
	return c.stale, OnCacheStale
}

// announce counts an answer, and tells the caller and the listeners.
func (c *counters) announce(ctx pipeline.Context, info Info) {
	counter, event := c.of(info.Source)
	counter.RecordHits(1)
	setInfo(ctx.Context, info)
	if info.Source == SourceStale {
		c.sinceStale.Store(new(clock.Start(ctx.Clock())))
	}
	if ctx.Listening() {
		e := telemetry.Event{Name: event, Class: telemetry.ClassDetail, Severity: telemetry.Debug, Attempt: ctx.Attempt(), Duration: info.Age, Err: info.Err}
		if info.Source == SourceStale {
			e.Class, e.Severity, e.Reason = telemetry.ClassStale, telemetry.Warning, "a call failed or was slow, so a value older than TTL but within MaxStale took its place"
		}
		ctx.Report(e)
	}
}

func (c *counters) gauges() (gauges []telemetry.Gauge) {
	for _, source := range [...]Source{SourceHit, SourceMiss, SourceShared, SourceStale} {
		counter, _ := c.of(source)
		gauges = append(gauges, telemetry.Gauge{Name: telemetry.GaugeCacheCalls, State: string(source), Value: int64(counter.Snapshot().Hits)})
	}
	return gauges
}
