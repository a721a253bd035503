package balancer

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// verdict is what a call says of its endpoint.
type verdict int

const (
	nothing   verdict = iota
	success           // It answered.
	failure           // It is to blame.
	refusal           // The call never reached it.
	abandoned         // The caller left, so all that is known is that it takes longer.
	outOfTime         // The caller's deadline passed, which is a failure or an abandoned call.
)

// report is how one call went. Its times are those of the pool.
type report struct {
	endpoint  *endpoint
	epoch     uint64
	isProbe   bool
	verdict   verdict
	err       error
	busy      bool // the failure may come of too much load
	timed     bool // took is the latency of a good answer
	hint      time.Duration
	now, took time.Duration
}

// endpoint is the state of one endpoint.
type endpoint struct {
	name     string
	tier     atomic.Pointer[tier]
	inFlight atomic.Int64
	// epoch counts ejections and returns. A call that began in an earlier one tells of an earlier time.
	epoch atomic.Uint64
	// crowdedAt is when the calls in flight last rose to silentCalls.
	crowdedAt atomic.Int64
	failing   atomic.Bool // its latest call failed

	mu      sync.Mutex
	state   State
	streak  streak
	latency latency
	// heardAt is when a call last ended in an answer or a failure, and answeredAt in an answer.
	heardAt, answeredAt time.Duration
	leftAt, returnedAt  time.Duration
	slowStart           time.Duration // from returnedAt
	strainedUntil       time.Duration // a second after its own layers last refused a call
	restEnd, probeAt    time.Duration
	doublings           int     // of the break
	overdue             float64 // the share of recent calls that were abandoned when overdue
	unanswered          int     // calls since the last answer that were abandoned when overdue
	silenced            bool    // it was ejected for silence, which any answer disproves
}

// An endpoint that hangs must not get calls until they time out. It is ejected when silentCalls
// have waited for minSilence, and for several times as long as its slowest recent answer took.
const (
	silentCalls = 5
	minSilence  = 250 * time.Millisecond
)

// begin counts a call as in flight, and returns its epoch.
func (e *endpoint) begin(now time.Duration) uint64 {
	if e.inFlight.Add(1) == silentCalls {
		e.crowdedAt.Store(int64(now))
	}
	return e.epoch.Load()
}

// verdictOnDeadline blames e for a call that ran out of its caller's time only if that time was
// ample. If e has no latency yet, the pool's serves, and without that a second is ample.
func (e *endpoint) verdictOnDeadline(took, ofPool time.Duration) verdict {
	e.mu.Lock()
	defer e.mu.Unlock()
	ample := time.Second
	if e.latency.samples > 0 {
		ample = 2 * (e.latency.mean + latencyNoise)
	} else if ofPool > 0 {
		ample = 2 * (ofPool + latencyNoise)
	}
	if took >= ample {
		return failure
	}
	return abandoned
}

// learn takes the report of a call. It returns the changes of state, and whether the call
// counts for or against e's tier.
func (e *endpoint) learn(r *report, t *table) (changes []StateChange, counted bool) {
	opts := &t.opts
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state == removed {
		return nil, false
	}
	current := r.epoch == e.epoch.Load()
	switch r.verdict {
	case refusal:
		e.strainedUntil = r.now + time.Second
		if r.isProbe && current { // It was no probe after all, so the next one comes soon.
			e.doublings, e.probeAt = max(e.doublings-1, 0), r.now+opts.BreakDuration
		}
	case abandoned:
		if current && e.state == Serving && e.noteAbandoned(r, t) {
			changes = e.ejectForSilence(changes, opts, r.now)
		}
	case success:
		if e.state == Ejected && (current || e.silenced) {
			if changes = e.restore(changes, opts, r.now, "answered"); current && e.silenced {
				e.latency = latency{} // It may have been slower all along.
			}
		}
		if r.timed && current {
			e.latency.add(r.took, r.now)
			e.latency.answered = e.latency.mean
		}
		e.answeredAt, e.unanswered, counted = r.now, 0, true
		e.overdue -= e.overdue / rateMemory
	case failure:
		counted = current && e.state != Ejected
	}
	working := r.busy && e.isWorking(r.now, t.latency)
	if counted {
		e.streak.add(r.verdict == failure, r.now-e.heardAt)
		if e.heardAt = r.now; e.failing.Load() != (r.verdict == failure) {
			e.failing.Store(r.verdict == failure)
		}
	}
	if r.hint > 0 {
		e.restEnd = max(e.restEnd, r.now+min(r.hint, opts.MaxRest))
	}
	switch {
	case e.state == Ejected:
	case r.verdict == failure && counted && e.streak.isTooLong(opts.ConsecutiveFailures) && !working && t.canSpare(e):
		changes = e.eject(changes, opts, r.now, "failures", r.err)
	case e.state == Serving && e.restEnd > r.now:
		e.leftAt = r.now
		changes = e.enter(changes, StateChange{To: Resting, Reason: "hint", Err: r.err, Delay: e.restEnd - r.now})
	}
	return changes, counted && !working
}

// isWorking reports whether e may be refusing calls only because it is busy with others. To eject
// it would pass its load on to the rest, and they would follow it one by one.
func (e *endpoint) isWorking(now, ofPool time.Duration) bool {
	return e.inFlight.Load() > 1 && now-max(e.answeredAt, e.returnedAt) < 2*max(e.latency.peak, ofPool)
}

// passTime makes the changes that no call's end brings about.
func (e *endpoint) passTime(changes []StateChange, t *table, now time.Duration) []StateChange {
	opts := &t.opts
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.state == Resting && now >= e.restEnd:
		return e.restore(changes, opts, now, "rested")
	case e.state == Serving && e.isSilent(now) && t.canSpare(e):
		return e.ejectForSilence(changes, opts, now)
	}
	return changes
}

func (e *endpoint) ejectForSilence(changes []StateChange, opts *PoolOptions, now time.Duration) []StateChange {
	changes = e.eject(changes, opts, now, "silence", nil)
	e.silenced = true
	return changes
}

// noteAbandoned takes a call whose caller left, and reports whether e has fallen silent. Under a
// hedge, that is all that is ever seen of an endpoint that hangs.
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

// probeTime returns how long a probe may take before it is hedged. It grows with the probes that
// have failed, since e may have become slower.
func (e *endpoint) probeTime(ofPool time.Duration) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	usual := max(e.latency.answered, ofPool, latencyNoise)
	return min(backoff.Exponential(usual, e.doublings), max(4*usual, time.Second))
}

func (e *endpoint) isSilent(now time.Duration) bool {
	since := max(e.heardAt, e.returnedAt, time.Duration(e.crowdedAt.Load()))
	return e.inFlight.Load() >= silentCalls && e.latency.samples > 0 && now-since > max(minSilence, 4*e.latency.peak)
}

// ejectWithTier ejects e because its tier is down, unless it may be about to prove otherwise.
func (e *endpoint) ejectWithTier(changes []StateChange, opts *PoolOptions, r *report) []StateChange {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state != Serving || e.streak.run == 0 && e.inFlight.Load() > 0 {
		return changes
	}
	return e.eject(changes, opts, r.now, "tier_failures", r.err)
}

func (e *endpoint) eject(changes []StateChange, opts *PoolOptions, now time.Duration, reason string, err error) []StateChange {
	if now-e.returnedAt > opts.MaxBreakDuration { // One that keeps falling over stays away for longer.
		e.doublings = 0
	}
	e.epoch.Add(1)
	e.leftAt, e.silenced = now, false
	e.putOffProbe(opts, now)
	return e.enter(changes, StateChange{To: Ejected, Reason: reason, Err: err, Delay: e.probeDue() - now})
}

func (e *endpoint) restore(changes []StateChange, opts *PoolOptions, now time.Duration, reason string) []StateChange {
	if e.state == Ejected {
		e.epoch.Add(1)
		e.streak.run = 0
	}
	e.returnedAt, e.slowStart = now, min((now-e.leftAt)/2, opts.SlowStart)
	return e.enter(changes, StateChange{To: Serving, Reason: reason})
}

func (e *endpoint) enter(changes []StateChange, c StateChange) []StateChange {
	c.Endpoint, c.From, e.state = e.name, e.state, c.To
	return append(changes, c)
}

func (e *endpoint) probeDue() time.Duration { return max(e.probeAt, e.restEnd) }

// putOffProbe starts the next break. It does so as a probe starts, since one may hang.
func (e *endpoint) putOffProbe(opts *PoolOptions, now time.Duration) {
	d := min(backoff.Exponential(opts.BreakDuration, e.doublings), opts.MaxBreakDuration)
	if e.probeAt = now + d; d < opts.MaxBreakDuration {
		e.doublings++
	}
}

// startProbe reports whether a probe of e is due, and if so takes it.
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

func (e *endpoint) remove() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = removed
}

// stateAt is the state that a call at the given time would find.
func (e *endpoint) stateAt(now time.Duration) State {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state == Resting && now >= e.restEnd || e.state == removed {
		return Serving // A removed one is seen only by a reader that raced with Configure.
	}
	return e.state
}

func (e *endpoint) restsUntil() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.restEnd
}
