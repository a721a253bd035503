package adaptive

import "time"

const (
	// A first limit has helped if it cut the slowdown by helpFactor. That cannot be told where more
	// than clearLossShare of the calls are lost, since the dependency may still be working on those.
	helpFactor     = 2.5
	clearLossShare = 0.3
	// A call stops counting once one that began overtakeLatencies latencies later has been answered.
	overtakeLatencies = 4
)

// Judge learns from what became of c, which may still be in flight. Only the first verdict counts.
func (l *Law) Judge(c *Call, at time.Duration, v Verdict) {
	if !c.limited && c.route.limited() {
		l.lastProgress = at.Seconds()
	}
	if c.judged || v == Unsent {
		return
	}
	c.judged = true
	now, r := at.Seconds(), c.route
	took, baseline := max(now-c.began, instant), r.usual.baseline()
	r.silence.ended.ended, r.lastCall = r.silence.ended.ended+1, now
	switch {
	case v == Answered:
		l.overtake(c, now, max(took, baseline))
		r.callers.answered(now - c.arrived)
		l.alive(c, now)
		l.measure(c, now, took, true)
		r.answered(now, took, c.crowd)
	case v == Failed && r.usual.isPrompt(took): // No queue kept it, but it is no measure of a good call.
		l.alive(c, now)
	case v == Refused || took >= baseline: // A caller who allows less time says nothing of the dependency.
		if v != Refused && c.began > c.arrived {
			r.callers.cutShort(took)
		}
		l.measure(c, now, max(took, baseline), false)
		r.lost(now)
	}
	if v == Left {
		r.callers.left(now - c.arrived)
	}
}

// overtake stops counting the calls that began long before c, which was answered. They are long polls or
// have hung, and are in no queue. While the route is silent, one quick answer may be chance.
func (l *Law) overtake(c *Call, now, latency float64) {
	r := c.route
	for r.inFlight.oldest != nil && c.began-r.inFlight.oldest.began > overtakeLatencies*latency && (c.probe || !r.silent(now)) {
		l.Finish(r.inFlight.oldest)
	}
}

// alive notes that the dependency has responded to c, which ends a stall.
func (l *Law) alive(c *Call, now float64) {
	if !c.route.limited() {
		return
	}
	l.lastAnswer, c.route.lastAnswer, l.served = now, now, l.served || c.limited
	l.driesUp = max(l.driesUp, min(l.driesUp+1/(flowShare*l.flowBefore), now+l.calm()))
	if l.stalled {
		l.stalled, l.shed = false, 0
		for _, r := range l.limited {
			r.lastPressed = now
		}
		l.restart()
	}
}

// measure adds c to the cost of the calls before the limit or under it, and moves the limit if the window is over.
func (l *Law) measure(c *Call, now, took float64, answered bool) {
	r, w := c.route, &l.window
	if !c.limited && r.silence.calls.includes(c.began) {
		r.silence.cost.add(&r.usual, took, answered)
	}
	if !r.limited() {
		return
	}
	l.lost = l.lost || !answered
	if !c.limited && !l.measured { // The calls from before the limit show what the dependency can do.
		l.limit, l.throughput = max(l.limit, r.firstLimit(now)), max(l.throughput, r.throughput(now))
	}
	if member := w.leave(c); member {
		w.add(&r.usual, took, answered)
	}
	if !w.over(now) {
		return
	}
	if w.answers() == 0 {
		l.stall()
		return
	}
	total, limit := w.total(now), w.crowd/w.entered.count
	l.limit = min(l.limit, float64(l.Most))
	if w.lostShare() < lossShare {
		l.lastProgress = now
	}
	l.latency = total.time / total.calls
	l.throughput = limit * total.answers() / total.time
	l.step(reading{
		limit: limit, latency: l.latency, slowdown: total.slowdown(), doubt: w.doubt(), lostShare: w.lostShare(),
		spare: w.spare, unhelped: l.unhelped(total),
	}, float64(l.Least))
	l.measured = l.measured || !w.spare
	w.reset()
}

// stall lets only probes through until one is answered.
func (l *Law) stall() {
	if l.served { // The dependency could answer, so the limit may have been what stalled it.
		l.scale(deepestCut, float64(l.Least))
		if lostAfter := l.window.time / l.window.calls; lostAfter > l.latency {
			l.cliff = lostAfter
		}
	}
	l.stalled = true
	l.restart()
}

// unhelped reports whether first, the cost at the first limit, shows no queue that the limit has ended.
func (l *Law) unhelped(first cost) bool {
	before := &l.limited[0].silence.cost
	if l.measured || first.lostShare() >= clearLossShare {
		return false
	}
	return l.outage || before.lostShare() < clearLossShare && before.slowdown() < helpFactor*first.slowdown()
}
