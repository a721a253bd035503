package balancer

import (
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// Probes risk real calls. So after probeBurst of them, a pool makes two in each BreakDuration until one succeeds.
const probeBurst = 8

// takeProbe returns the ejected endpoint whose probe is the most overdue, or nil.
//
// An endpoint in a tier that gets no calls is not probed until that tier is needed.
func (p *Pool) takeProbe(now time.Duration) *endpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.table.Load()
	if now < t.nextProbe {
		return nil
	}
	defer p.publish(t.members, now)
	if !t.toProbe.startProbe(&t.opts, now) {
		return nil
	}
	p.probesPaidAt = max(p.probesPaidAt, now) + t.opts.BreakDuration/2
	return t.toProbe
}

func (e *endpoint) probeDue() time.Duration { return max(e.probeAt, e.restEnd) }

// putOffProbe schedules the next probe. It is called when a probe starts, because that probe may never end.
func (e *endpoint) putOffProbe(opts *PoolOptions, now time.Duration) {
	d := min(backoff.Exponential(opts.BreakDuration, e.doublings), opts.MaxBreakDuration)
	e.probeAt = now + d
	if d < opts.MaxBreakDuration {
		e.doublings++
	}
}

// startProbe reports whether a probe of e is due, and if so schedules the next.
func (e *endpoint) startProbe(opts *PoolOptions, now time.Duration) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	due := e.state == Ejected && now >= e.probeDue()
	if due {
		e.putOffProbe(opts, now)
	}
	return due
}

func (e *endpoint) probeNow(now time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.probeAt, e.doublings = now, 0
}

// probeTime returns how long a probe may take before it is hedged. It grows with the probes that
// have failed, since e may have become slower.
func (e *endpoint) probeTime(ofPool time.Duration) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	usual := max(e.latency.answered, ofPool, latencyNoise)
	return min(backoff.Exponential(usual, e.doublings), max(4*usual, time.Second))
}
