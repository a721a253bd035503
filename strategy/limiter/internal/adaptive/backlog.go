package adaptive

import "time"

const (
	// A call needs leastNeed baselines for its answer. One that had waited and then ran out of time
	// shows that calls need needRise times what it had. Each answer lowers that by the factor needDecay.
	leastNeed = 1.5
	needRise  = 1.25
	needDecay = 0.98
	// Each caller who leaves sooner lowers the known patience by the factor patienceDecay.
	patienceDecay = 0.985
	// An overload is deep for a call that, with no limit, would have waited deepFactor times its patience.
	deepFactor = 2
	// In a deep overload the queue keeps as many calls as the limit, and spareWaiters more.
	spareWaiters = 10
)

// callers is what is known of those who wait for a route's answers.
type callers struct {
	waiting int
	// patience, unless 0, is about the longest that one has lately stayed before it left.
	patience float64
	need     float64
}

func (c *callers) left(stayed float64)  { c.patience = max(stayed, c.patience*patienceDecay) }
func (c *callers) cutShort(had float64) { c.need = max(c.need, needRise*had) }

func (c *callers) answered(stayed float64) {
	c.need *= needDecay
	if c.patience > 0 {
		c.patience = max(c.patience, stayed)
	}
}

// allow returns how long a caller will stay, whose deadline allows the given time.
func (c *callers) allow(allowed time.Duration) float64 {
	if c.patience > 0 {
		return min(c.patience, allowed.Seconds())
	}
	return allowed.Seconds()
}

// Exit is how a call left the queue.
type Exit int

// The exits.
const (
	Admitted   Exit = iota
	TurnedAway      // It was refused, or its deadline passed.
	WalkedAway      // Its caller left with no deadline to warn of it.
)

// Wait takes a call of r that may not start yet. [Law.EndWait] must follow, at once if the call is refused.
func (l *Law) Wait(r *Route, at time.Duration) {
	now := at.Seconds()
	if now-l.lastWait > windowLatencies*l.latency && r.callers.waiting == 0 {
		l.shed = 0 // There has been room to spare, so the backlog would have gone without a limit too.
	}
	l.lastWait = now
	r.callers.waiting++
	if r.callers.waiting > r.inFlight.len+1 {
		r.lastPressed = now
	}
}

// EndWait takes a call that has left the queue.
func (l *Law) EndWait(r *Route, arrived, at time.Duration, exit Exit) {
	r.callers.waiting--
	if exit != Admitted {
		l.shed, r.lastPressed = l.shed+1, at.Seconds()
	}
	if exit == WalkedAway {
		r.callers.left((at - arrived).Seconds())
	}
}

// PassesOver reports whether newer calls should go before one of r, whose caller allowed it the given time
// and has waited for some. In a deep overload they always do, as the newest have the most time left.
func (l *Law) PassesOver(r *Route, waited, allowed time.Duration, queued int) bool {
	patience := r.callers.allow(allowed)
	return waited.Seconds()+max(r.callers.need, leastNeed*r.usual.baseline()) > patience || l.deep(patience, queued)
}

// Sheds reports whether the least favoured call in the queue, which is of r, should be refused now.
func (l *Law) Sheds(r *Route, allowed time.Duration, queued int) bool {
	return !l.stalled && float64(queued) > l.limit+spareWaiters && l.shed > float64(queued) && l.deep(r.callers.allow(allowed), queued)
}

// deep compares patience with the queue that the dependency would have had with no limit.
func (l *Law) deep(patience float64, queued int) bool {
	return len(l.limited) > 0 && (l.shed+float64(queued))/l.throughput > deepFactor*patience
}
