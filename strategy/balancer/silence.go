package balancer

import (
	"cmp"
	"time"
)

// A hanging endpoint is ejected before its calls time out: once silentCalls have waited for minSilence, and for
// four times its slowest recent answer.
const (
	silentCalls = 5
	minSilence  = 250 * time.Millisecond
)

func (e *endpoint) isSilent(now time.Duration) bool {
	since := max(e.heardAt, e.returnedAt, time.Duration(e.crowdedAt.Load()))
	return e.inFlight.Load() >= silentCalls && e.latency.samples > 0 && now-since > max(minSilence, 4*e.latency.peak)
}

// noteAbandoned records a cancelled call, and reports whether e has gone silent. A hedge cancels slow calls, so
// there this is the only sign of a hang.
func (e *endpoint) noteAbandoned(r *report, t *table) (silent bool) {
	if e.latency.samples > 0 && r.took > e.latency.mean {
		e.latency.add(r.took, r.now)
	}
	usual := cmp.Or(e.latency.answered, t.latency)
	if usual == 0 || r.took < usual*3/2+latencyNoise {
		return false
	}
	e.unanswered++
	e.overdue += (1 - e.overdue) / rateMemory
	return e.unanswered >= silentCalls && r.now-max(e.answeredAt, e.returnedAt) > minSilence && t.servesBesides(e) && t.canSpare(e)
}

func (e *endpoint) ejectForSilence(changes []StateChange, opts *PoolOptions, now time.Duration) []StateChange {
	changes = e.eject(changes, opts, now, "silence", nil)
	e.silenced = true
	return changes
}
