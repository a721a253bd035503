package redislimiter

import (
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events. Each is reported once for an outage, by one call. An outage
// lasts for as long as any shard is down.
const (
	// OnRedisUnavailable begins an outage, with its cause as Err. It is Error.
	OnRedisUnavailable = "OnRedisUnavailable"
	// OnRedisRecovered ends an outage, with its length as Duration. It is Information.
	OnRedisRecovered = "OnRedisRecovered"
)

// GaugeUnavailable is 1 during an outage and 0 otherwise. It does not change while there are no calls.
const GaugeUnavailable = "resilience.limiter.redis.unavailable"

const (
	// reloadInterval is the least time between requests for a new map of slots.
	reloadInterval = 250 * time.Millisecond
	// forgetAfter is how long a shard stays down once its probe is due, while others
	// answer. Otherwise a shard that gets no more calls would never end its outage,
	// and no later outage would be reported.
	forgetAfter = time.Minute
)

// health knows which shards answer, and which call may find out.
type health struct {
	mu       sync.Mutex
	shards   map[string]*shard
	down     map[*shard]*fault
	outage   clock.Stopwatch
	reloaded time.Time // in real time, which the client keeps too

	// A round trip can end after its caller has left, so events wait for a call.
	pending    []telemetry.Event
	announcing bool
}

// fault is the state of a shard that is down.
type fault struct {
	failedKey string
	probing   bool
	pause     clock.Stopwatch // since the last failure
}

// ticket permits one round trip.
type ticket struct {
	shard      *shard
	generation uint64
	// probeKey is set in a probe. It is the key that failed: behind a proxy, the
	// answer for another key may come from another server.
	probeKey string
}

// admit reports whether a request for key may go to Redis.
func (h *health) admit(o *Options, key string, mayProbe bool) (ticket, bool) {
	addr, _ := locate(o.Client, key)
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.shardAt(addr)
	t := ticket{shard: s, generation: s.generation}
	f := h.down[s]
	if f == nil {
		return t, true
	}
	if !mayProbe || f.probing || f.pause.Elapsed() < o.ProbeInterval {
		return t, false
	}
	f.probing, t.probeKey = true, f.failedKey
	return t, true
}

// abandon gives back a ticket that was not used.
func (h *health) abandon(t ticket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.probeKey != "" && t.generation == t.shard.generation {
		h.down[t.shard].probing = false
	}
}

// record notes how the round trip of t ended.
func (h *health) record(t ticket, c clock.Clock, o *Options, key string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.generation != t.shard.generation {
		return
	}
	switch f := h.down[t.shard]; {
	case err != nil && f != nil:
		f.probing, f.pause = false, clock.Start(c)
	case err != nil:
		if len(h.down) == 0 {
			h.outage = clock.Start(c)
			h.queue(o, telemetry.Event{Name: OnRedisUnavailable, Class: telemetry.ClassChange, Severity: telemetry.Error, Err: err})
		}
		h.down[t.shard] = &fault{failedKey: key, pause: clock.Start(c)}
		t.shard.generation++
	case f != nil:
		h.clear(o, t.shard)
	}
}

// clearUnused clears the faults that no call will probe, because their keys have
// moved to the shard that just answered, or are no longer asked for.
func (h *health) clearUnused(o *Options, answered *shard) {
	h.mu.Lock()
	if len(h.down) == 0 {
		h.mu.Unlock()
		return
	}
	down := maps.Clone(h.down)
	h.mu.Unlock()
	for s, f := range down {
		addr, known := locate(o.Client, f.failedKey) // The client may be the user's code, so it runs without the lock.
		moved := known && addr == answered.addr && addr != s.addr
		h.mu.Lock()
		if h.down[s] == f && (moved || f.pause.Elapsed() > o.ProbeInterval+forgetAfter) {
			h.clear(o, s)
		}
		h.mu.Unlock()
	}
}

// clear ends the fault of s, and with the last fault the outage.
func (h *health) clear(o *Options, s *shard) {
	delete(h.down, s)
	s.generation++
	if len(h.down) == 0 {
		h.queue(o, telemetry.Event{Name: OnRedisRecovered, Class: telemetry.ClassChange, Duration: h.outage.Elapsed()})
	}
}

// claimReload reports whether it is time to ask again where the keys are, and if so starts the next interval.
func (h *health) claimReload() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.reloaded) < reloadInterval {
		return false
	}
	h.reloaded = time.Now()
	return true
}

func (h *health) queue(o *Options, e telemetry.Event) {
	e.Attrs = []slog.Attr{slog.String("limiter.name", o.Name), slog.String("limiter.fallback", o.Fallback.String())}
	h.pending = append(h.pending, e)
}

// announce reports the pending events in order, unless another call is already reporting them.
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

// untilProbe is how long the shard of key will not be tried. With a probe under
// way, it is a whole interval.
func (h *health) untilProbe(o *Options, key string) time.Duration {
	addr, _ := locate(o.Client, key)
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.down[h.shards[addr]]; f != nil {
		if left := o.ProbeInterval - f.pause.Elapsed(); left > 0 {
			return left
		}
	}
	return o.ProbeInterval
}

func (h *health) gauge() telemetry.Gauge {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.down) > 0 {
		return telemetry.Gauge{Name: GaugeUnavailable, Value: 1}
	}
	return telemetry.Gauge{Name: GaugeUnavailable}
}
