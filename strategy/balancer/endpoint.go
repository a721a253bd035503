package balancer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

type endpoint struct {
	name     string
	tier     atomic.Pointer[tier]
	inFlight atomic.Int64
	// epoch counts ejections and returns, so that a call which began before one can be ignored.
	epoch atomic.Uint64
	// crowdedAt is when the calls in flight last rose to silentCalls.
	crowdedAt atomic.Int64
	failing   atomic.Bool       // its latest call failed
	manual    pipeline.Override // has a hold while it is to be drained
	commands  atomic.Int32      // an operator's commands that are under way

	mu      sync.Mutex
	state   State
	reason  string // why it entered state
	streak  streak
	latency latency
	// heardAt is when a call last succeeded or failed, and answeredAt when one last succeeded.
	heardAt, answeredAt time.Duration
	leftAt, returnedAt  time.Duration
	slowStart           time.Duration // its length, counted from returnedAt
	strainedUntil       time.Duration // a second after an inner layer last refused a call to it
	restEnd, probeAt    time.Duration
	doublings           int     // how often the time between probes has doubled
	overdue             float64 // the share of recent calls that were abandoned when overdue
	unanswered          int     // calls since the last answer that were abandoned when overdue
	silenced            bool    // ejected for silence, so even a late answer brings it back
}

// begin counts a call as in flight, and returns its epoch.
func (e *endpoint) begin(now time.Duration) uint64 {
	if e.inFlight.Add(1) == silentCalls {
		e.crowdedAt.Store(int64(now))
	}
	return e.epoch.Load()
}

// learn updates e after a call. It returns any changes of state, and whether e's tier should count the call.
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
		if r.isProbe && current { // The probe never reached e, so schedule another soon.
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
				e.latency = latency{} // It may be slow rather than silent, so measure it afresh.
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

// isWorking reports whether e is busy but still answering. Ejecting it would overload the others in turn.
func (e *endpoint) isWorking(now, ofPool time.Duration) bool {
	return e.inFlight.Load() > 1 && now-max(e.answeredAt, e.returnedAt) < 2*max(e.latency.peak, ofPool)
}

// passTime ends a rest that is over, or ejects e if it has gone silent.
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

// ejectWithTier ejects e when its tier is down, unless its latest call succeeded and another is in flight.
func (e *endpoint) ejectWithTier(changes []StateChange, opts *PoolOptions, r *report) []StateChange {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state != Serving || e.streak.run == 0 && e.inFlight.Load() > 0 {
		return changes
	}
	return e.eject(changes, opts, r.now, "tier_failures", r.err)
}

func (e *endpoint) eject(changes []StateChange, opts *PoolOptions, now time.Duration, reason string, err error) []StateChange {
	if now-e.returnedAt > opts.MaxBreakDuration { // It stayed up for long enough to start again from the shortest break.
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

// stateAt returns the state that a call would find at now.
func (e *endpoint) stateAt(now time.Duration) State {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state == Resting && now >= e.restEnd || e.state == removed {
		return Serving // Only a reader that races with Configure sees a removed endpoint.
	}
	return e.state
}

func (e *endpoint) restsUntil() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.restEnd
}
