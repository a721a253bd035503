package balancer

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
)

const (
	// Probes risk real calls. After probeBurst of them, a pool makes probesPerBreak in each BreakDuration until one succeeds.
	probeBurst, probesPerBreak = 8, 2
	// An endpoint that broke its streams must end one well, or keep it up for trialFactor times as long.
	trialFactor = 2
	// readsTick is how exact the time of the latest read is, which spares most calls a write to shared memory.
	readsTick = 100 * time.Millisecond
)

// probation is what an ejected endpoint must do to return.
type probation struct {
	probeAt   time.Duration
	doublings int           // how often the time between probes has doubled
	trial     time.Duration // how long a probe's stream must last
	trialEnd  time.Duration // when the first since its latest failure will have, or 0
}

// review returns an ejected endpoint to service after a good call, unless that has begun a stream which is on trial.
func (ed *edit) review(c *choice, r *report) {
	e := c.endpoint
	switch r.Result {
	case health.Failed:
		e.trialEnd = 0
		return
	case health.Unknown:
		if c.isProbe && !r.isStream { // It has shown nothing, so another is due.
			e.probeAt, e.doublings, ed.dirty = ed.now, max(e.doublings-1, 0), true
		}
		return
	}
	e.trialEnd = cmp.Or(e.trialEnd, ed.now+e.trial)
	if r.lives && ed.now < e.trialEnd {
		return
	}
	t := e.status.Load().tier
	for _, other := range t.members {
		// If the whole tier was out, the outage is probably over, and e must not take all its load.
		if !t.serves && other != e {
			other.probeAt, other.doublings = ed.now, 0
		}
	}
	t.answers.Clear()
	t.unheard.Store(0)
	ed.pool.probesPaidAt = 0
	ed.move(e, StateChange{To: Serving, Reason: "answered"})
}

// probeFor returns the ejected endpoint whose probe is the most overdue, or nil. A call whose route fails
// everywhere would show nothing, and a write is a probe only once no read has come for MaxBreakDuration.
func (p *Pool) probeFor(ctx pipeline.Context, route health.Route, now time.Duration) *endpoint {
	t, reads := p.table.Load(), time.Duration(p.readsUntil.Load())
	until := now + t.opts.MaxBreakDuration
	if now < t.nextProbe && until < reads+readsTick || p.answers.IsBroken(route, now) {
		return nil
	}
	if !p.isWrite(ctx, route) {
		p.readsUntil.Store(int64(until))
	} else if now < reads {
		return nil
	}
	if now < t.nextProbe {
		return nil
	}
	return p.takeProbe(now)
}

func (p *Pool) isWrite(ctx pipeline.Context, route health.Route) bool {
	return p.writes[route].Load() || pipeline.IsWrite(ctx.AsContext())
}

// takeProbe returns nil if another call has taken the probe.
func (p *Pool) takeProbe(now time.Duration) (e *endpoint) {
	p.edit(now, func(ed *edit) {
		if t := p.table.Load(); now >= t.nextProbe {
			e = t.toProbe
			ed.putOffProbe(e) // This cannot wait for the probe's end, which may never come.
			p.probesPaidAt = max(p.probesPaidAt, now) + ed.opts.BreakDuration/probesPerBreak
		}
	})
	return e
}

func (ed *edit) putOffProbe(e *endpoint) {
	d := min(backoff.Exponential(ed.opts.BreakDuration, e.doublings), ed.opts.MaxBreakDuration)
	e.probeAt, ed.dirty = ed.now+d, true
	if d < ed.opts.MaxBreakDuration {
		e.doublings++
	}
}

func (e *endpoint) probeDue() time.Duration { return max(e.probeAt, e.status.Load().restEnd) }
