package limiter

import (
	"fmt"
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
	l := load{limit: int64(opts.Limit), inFlight: int64(s.inFlight), queued: int64(s.len())}
	if w := s.front(); w != nil {
		l.delay = w.watch.Elapsed()
	}
	return l
}

func (s *adaptiveState) load(opts *AdaptiveOptions) load {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := load{limit: int64(s.limit(opts)), inFlight: int64(s.inFlight), queued: int64(s.len())}
	if w := s.front(); w != nil {
		l.delay = s.watch.Elapsed() - w.admission.began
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

// stock is the same for one key of a [Rate].
type stock struct {
	tokens   float64
	queued   int64
	paused   time.Duration // what is left of its pause
	refusing bool          // it has refused a call within refusalShows
}

// refusalShows is how long a refusal keeps a key from being shown as healthy.
const refusalShows = 5 * time.Second

func (b *bucket) stock(opts *RateOptions) stock {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner == nil {
		return stock{tokens: float64(opts.burst())}
	}
	b.advance()
	return stock{tokens: b.tokens, queued: int64(b.len()), paused: b.pause.left(b.at), refusing: b.at < b.refusingUntil}
}

func (l stock) explain(opts *RateOptions) string {
	if l.paused > 0 {
		return fmt.Sprintf("it is paused for %v more, as the dependency or the program asked (MaxPause is %v)", rounded(l.paused), opts.MaxPause)
	}
	return fmt.Sprintf("%.4g tokens are left and %d calls wait (Limit is %d per %v, Burst is %d, MaxQueue is %d)",
		l.tokens, l.queued, opts.Limit, opts.Period, opts.burst(), opts.MaxQueue)
}
