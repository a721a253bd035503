package redislimiter

import (
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events. Each is reported once for an outage, by one call.
const (
	// OnRedisUnavailable begins an outage, with its cause as Err. It is Error.
	OnRedisUnavailable = "OnRedisUnavailable"
	// OnRedisRecovered ends an outage, with its length as Duration. It is Information.
	OnRedisRecovered = "OnRedisRecovered"
)

// GaugeUnavailable is 1 during an outage and 0 otherwise.
const GaugeUnavailable = "resilience.limiter.redis.unavailable"

// health knows whether Redis answers, and which call may find out.
type health struct {
	mu         sync.Mutex
	generation uint64 // changes with down, so that a stale answer changes nothing
	down       bool
	failedKey  string
	probing    bool
	outage     clock.Stopwatch
	pause      clock.Stopwatch // since the last failure

	// A round trip can end after its caller has left, so events wait for a call.
	pending    []telemetry.Event
	announcing bool
}

// ticket permits one round trip.
type ticket struct {
	generation uint64
	// probeKey is set in a probe. It is the key that failed: in a cluster, an
	// answer from another shard would prove nothing.
	probeKey string
}

// admit reports whether a call may go to Redis.
func (h *health) admit(interval time.Duration) (ticket, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.down {
		return ticket{generation: h.generation}, true
	}
	if h.probing || h.pause.Elapsed() < interval {
		return ticket{}, false
	}
	h.probing = true
	return ticket{generation: h.generation, probeKey: h.failedKey}, true
}

// abandon gives back a ticket that was not used.
func (h *health) abandon(t ticket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.probeKey != "" {
		h.probing = false
	}
}

// record notes how the round trip of t ended.
func (h *health) record(t ticket, c clock.Clock, o *Options, key string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.generation != h.generation {
		return
	}
	h.probing = false
	switch {
	case err != nil && h.down:
		h.pause = clock.Start(c)
	case err != nil:
		h.failedKey, h.outage, h.pause = key, clock.Start(c), clock.Start(c)
		h.changeState(o, telemetry.Event{Name: OnRedisUnavailable, Severity: telemetry.Error, Err: err})
	case h.down:
		h.changeState(o, telemetry.Event{Name: OnRedisRecovered, Duration: h.outage.Elapsed()})
	}
}

func (h *health) changeState(o *Options, e telemetry.Event) {
	h.down = !h.down
	h.generation++
	e.Attrs = []slog.Attr{slog.String("limiter.name", o.Name), slog.String("limiter.fallback", o.Fallback.String())}
	h.pending = append(h.pending, e)
}

// announce reports the pending events in order, unless another call is at it.
func (h *health) announce(ctx pipeline.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.announcing {
		return
	}
	h.announcing = true
	defer func() { h.announcing = false }()
	for len(h.pending) > 0 {
		e := h.pending[0]
		h.pending = h.pending[1:]
		e.Attempt = ctx.Attempt()
		func() {
			h.mu.Unlock()
			defer h.mu.Lock() // also when a listener panics
			ctx.Report(e)
		}()
	}
}

// untilProbe is how long Redis will not be tried. With a probe under way, it is
// a whole interval.
func (h *health) untilProbe(interval time.Duration) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if left := interval - h.pause.Elapsed(); left > 0 {
		return left
	}
	return interval
}

func (h *health) gauge() telemetry.Gauge {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.down {
		return telemetry.Gauge{Name: GaugeUnavailable, Value: 1}
	}
	return telemetry.Gauge{Name: GaugeUnavailable}
}
