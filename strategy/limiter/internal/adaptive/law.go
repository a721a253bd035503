package adaptive

import (
	"math"
	"slices"
	"time"
)

const (
	// A route that is limited adds startFactor times the calls that it usually has in flight to the limit.
	startFactor = 1.5
	// A call that brings those in flight to nearLimit times the limit can measure it.
	nearLimit = 0.9
	// No limit is above mostLimit, which an int and a float64 both have room for.
	mostLimit = 1e9
	// While nothing is answered, a probe goes in the time of probeAnswers usual answers, within these bounds.
	probeAnswers  = 10
	leastProbeGap = 0.1
	mostProbeGap  = 2
	// A route is no longer limited once it has not pressed on the limit for calmLatencies latencies,
	// and at least calmTime seconds.
	calmLatencies = 10
	calmTime      = 2
	// A limit under which most calls are lost for futileTime seconds is given up.
	futileTime = 30
)

// Law decides for the calls to one dependency. The routes that are in trouble share one limit, and the
// others have none.
type Law struct {
	// Least and Most bound the limit. Set them before any call.
	Least, Most int

	limited []*Route
	counted int // their calls in flight
	episode
	window window
}

// episode is what has been learned since the limit began.
type episode struct {
	search
	// driesUp is when answers will have fallen far behind flowBefore, their rate just before the limit.
	driesUp, flowBefore float64
	// These are of the limited routes together, as last measured.
	latency, throughput float64

	outage                bool // Before the limit, calls were lost and none was answered.
	measured              bool // A window has given a reading.
	stalled, served       bool // The latest window had no answer. A call that began under the limit has had one.
	lost                  bool // A call has been lost.
	lastStart, lastAnswer float64
	lastProgress          float64 // when a call from before the limit last ended, or a window was mostly answered
	shed, lastWait        float64 // The calls that have left the queue unserved, since it was last empty for long.
}

// Limit returns how many calls the limited routes may have in flight, or 0 if there are no such routes.
func (l *Law) Limit() int {
	switch {
	case len(l.limited) == 0:
		return 0
	case l.stalled:
		return l.Least
	}
	return max(int(math.Round(min(l.limit, float64(l.Most), mostLimit))), l.Least)
}

// Stalled reports whether the limited routes get no answers at all.
func (l *Law) Stalled() bool { return len(l.limited) > 0 && l.stalled }

// Arrive takes a new call of r, and begins or ends limits.
func (l *Law) Arrive(r *Route, at time.Duration) {
	l.Review(at)
	r.lastCall = at.Seconds()
	if r.limited() {
		return
	}
	if cause := r.diagnose(at.Seconds()); cause != NotLimited {
		l.impose(r, at.Seconds(), cause)
	}
}

func (l *Law) impose(r *Route, now float64, cause Cause) {
	if len(l.limited) == 0 {
		stalled := r.silence.cost.answers() == 0
		l.episode = episode{search: search{floor: 1}, outage: stalled && cause == Losses, stalled: stalled, lastAnswer: now, lastProgress: now}
	}
	l.limit += r.firstLimit(now)
	l.latency, l.throughput = max(l.latency, r.usual.baseline()), l.throughput+r.throughput(now)
	l.limited, l.counted = append(l.limited, r), l.counted+r.inFlight.len
	r.cause, r.lastPressed = cause, now
	l.driesUp, l.flowBefore = now+l.calm()+float64(r.inFlight.len)/r.throughput(now), r.silence.flow(now)
	l.restart()
}

// firstLimit returns what r adds to the limit. Chance moves a count by its square root.
func (r *Route) firstLimit(now float64) float64 {
	usual := r.concurrency(now)
	return startFactor*usual + math.Sqrt(usual) + 1
}

// Review frees the routes that no longer need the limit, or that it does not help. It may even be what
// keeps their answers away, if their calls wait for others of the same route.
func (l *Law) Review(at time.Duration) {
	now, calm := at.Seconds(), l.calm()
	for i, r := range slices.Backward(l.limited) {
		// Calm needs answers, since a breaker may be letting only a few calls come.
		calmed, idle := r.lastAnswer-r.lastPressed > calm, now-r.lastCall > calm && r.inFlight.len == 0
		switch {
		case r.callers.waiting == 0 && (calmed || idle):
			r.usual.resume(now, l.floor)
			r.silence = silence{}
		case r.cause == Pileup && !l.lost && now > l.driesUp:
			r.silence.harmlessPile = true
		case now-l.lastProgress > max(calm, futileTime):
			r.restsUntil, r.silence.losing = now+memory, false
		default:
			continue
		}
		r.cause, l.limited, l.counted = NotLimited, slices.Delete(l.limited, i, i+1), l.counted-r.inFlight.len
		l.restart()
	}
}

func (l *Law) calm() float64 { return max(calmTime, calmLatencies*l.latency) }

// restart forgets the readings that a change of circumstances has made useless.
func (l *Law) restart() {
	l.anchor = reading{}
	l.window.reset()
}

// Admits reports whether a call of r may start.
func (l *Law) Admits(r *Route, at time.Duration) bool {
	return !r.limited() || l.counted < l.Limit() || at >= l.nextProbe()
}

// NextChance returns when, at the earliest, [Law.Admits] may change its answer although no call has ended.
func (l *Law) NextChance(at time.Duration) time.Duration {
	return max(l.nextProbe(), at+duration(leastProbeGap))
}

// nextProbe is when one call may pass the limit, since calls that hang could keep every permit.
func (l *Law) nextProbe() time.Duration {
	gap := min(max(probeAnswers/l.throughput, leastProbeGap), mostProbeGap)
	return duration(max(l.lastStart+gap, l.lastAnswer+promptFactor*l.latency))
}

// Start puts c in flight. It asked for a permit at the time arrived, and is overdue if it has waited
// for longer than it could have with no limit.
func (l *Law) Start(c *Call, r *Route, arrived, at time.Duration, overdue bool) {
	now := at.Seconds()
	*c = Call{route: r, arrived: arrived.Seconds(), began: now, crowd: r.inFlight.len + 1, limited: r.limited()}
	r.inFlight.push(c)
	r.silence.calls.add(now)
	r.silence.unpaid.add(now)
	if !c.limited {
		return
	}
	l.counted, l.lastStart = l.counted+1, now
	l.window.spare = l.window.spare || overdue
	c.probe = l.stalled || l.counted > l.Limit()
	if !l.stalled && float64(l.counted) >= nearLimit*float64(l.Limit()) && !l.window.full(now) {
		l.window.enter(c, l.counted)
	}
}

// Finish stops counting c. It may be called again.
func (l *Law) Finish(c *Call) {
	if !c.counted {
		return
	}
	l.window.leave(c)
	c.route.inFlight.remove(c)
	if c.route.limited() {
		l.counted--
	}
}
