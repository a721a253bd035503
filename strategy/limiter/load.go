package limiter

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// load sums the state of a limiter's keys.
type load struct {
	limit, inFlight, queued int64
	delay                   time.Duration // This is the longest, not the sum.
}

func (l *load) add(limit, inFlight, queued int) {
	l.limit += min(int64(limit), math.MaxInt64-l.limit)
	l.inFlight += int64(inFlight)
	l.queued += int64(queued)
}

func (l *load) gauges() []telemetry.Gauge {
	return []telemetry.Gauge{
		{Name: telemetry.GaugeLimit, Value: l.limit},
		{Name: telemetry.GaugeInFlight, Value: l.inFlight},
		{Name: telemetry.GaugeQueued, Value: l.queued},
		{Name: telemetry.GaugeQueueDelay, Value: l.delay.Milliseconds()},
	}
}
