package balancer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// endpoint is the state of one endpoint.
type endpoint struct {
	name     string
	tier     atomic.Pointer[tier]
	inFlight atomic.Int64
	// epoch counts ejections and returns. A call that began in an earlier one tells of an earlier time.
	epoch atomic.Uint64
	// crowdedAt is when the calls in flight last rose to silentCalls.
	crowdedAt atomic.Int64
	failing   atomic.Bool       // its latest call failed
	manual    pipeline.Override // has a hold while it is to be drained
	commands  atomic.Int32      // an operator's commands that are under way

	mu      sync.Mutex
	state   State
	reason  string // that of the change to state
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

// begin counts a call as in flight, and returns its epoch.
func (e *endpoint) begin(now time.Duration) uint64 {
	if e.inFlight.Add(1) == silentCalls {
		e.crowdedAt.Store(int64(now))
	}
	return e.epoch.Load()
}

// learn takes the report of a call. It returns the changes of state, and whether the call
// counts for or against e's tier.
func (e *endpoint) learn(r *report, t *table) (changes []StateChange, counted bool) {
	opts := &t.opts
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state == removed || e.state == Drained {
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
			changes = e.restore(changes, opts, r.now, "answered")
			if current && e.silenced {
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
		e.heardAt = r.now
		if e.failing.Load() != (r.verdict == failure) { // Every choice reads it, so avoid needless writes.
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
	c.Endpoint, c.From, e.state, e.reason = e.name, e.state, c.To, c.Reason
	return append(changes, c)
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
