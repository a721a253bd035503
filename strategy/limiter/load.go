package limiter

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/telemetry"
)

// load is the calls of one key of a [Concurrency] or an [Adaptive], or their sum over the keys.
// Gauges and snapshots both read it.
type load struct {
	limit, inFlight, queued int64
	delay                   time.Duration // This is the longest, not the sum.
}

func (s *concurrencyState) load(opts *ConcurrencyOptions) load {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := load{limit: int64(opts.Limit), inFlight: int64(s.InFlight()), queued: int64(s.Len())}
	if w := s.Front(); w != nil {
		l.delay = w.Call.watch.Elapsed()
	}
	return l
}

func (s *adaptiveState) load(opts *AdaptiveOptions) load {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner != nil {
		s.review()
	}
	l := load{limit: int64(s.limit(opts)), inFlight: int64(s.InFlight()), queued: int64(s.Len())}
	if w := s.Front(); w != nil {
		l.delay = s.watch.Elapsed() - w.Call.arrived
	}
	return l
}

func (l *load) add(other load) {
	l.limit += min(other.limit, math.MaxInt64-l.limit)
	l.inFlight += other.inFlight
	l.queued += other.queued
	l.delay = max(l.delay, other.delay)
}

func (l *load) gauges() []telemetry.Gauge {
	return []telemetry.Gauge{
		{Name: telemetry.GaugeLimit, Value: l.limit},
		{Name: telemetry.GaugeInFlight, Value: l.inFlight},
		{Name: telemetry.GaugeQueued, Value: l.queued},
		{Name: telemetry.GaugeQueueDelay, Value: l.delay.Milliseconds()},
	}
}

func (l *load) readings() []inspect.Reading {
	return []inspect.Reading{
		{Name: "limit", Value: float64(l.limit)},
		{Name: "in_flight", Value: float64(l.inFlight)},
		{Name: "queued", Value: float64(l.queued)},
		{Name: "queue_delay_ms", Value: float64(l.delay.Milliseconds())},
	}
}
