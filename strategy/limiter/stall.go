package limiter

import (
	"math"
	"time"
)

// steadyAnswers is the number of answers after which earlier stalls are forgotten.
const steadyAnswers = 200

// stallHistory is what an episode has learned from the times when answers stopped.
type stallHistory struct {
	// overloaded says that the latest stall came of a queue, and not out of the blue.
	overloaded bool
	// stalls counts those since answers were last steady, and answers those since the latest stall.
	stalls, answers int
	// In a fleet, one client's limit hardly moves latency, so a queue can pass for a slower
	// dependency. Then a stall follows. That restores trusted, the idle reading from before,
	// and the next slower reading must be seen for distrust windows before it is believed.
	// Doubts counts those windows.
	trusted          reading
	distrust, doubts int
}

func (h *stallHistory) addAnswer() {
	if h.answers++; h.answers == steadyAnswers {
		h.stalls = 0
	}
}

// stall drops the limit to the least, since calls have stopped being answered.
func (c *control) stall(now time.Duration) {
	e, l := &c.episode, &c.lateness
	if c.idle.answers == 0 && c.window.answered > 0 {
		// Every call so far may have met a queue, so the quickest is the best guess.
		r := c.window.read(now)
		quickest := min(r.typical*math.Exp(-math.Sqrt(r.variance)), r.mean)
		c.idle = reading{answers: r.answers, mean: quickest, typical: quickest, goodput: r.goodput, throughput: r.throughput, concurrency: r.goodput * quickest}
	}
	if c.phase != watching && l.recent > 0.5*l.longest.Seconds() {
		c.idle.concurrency = min(c.idle.concurrency, c.limit/2)
	}
	// Before an overload stalls a dependency, its last answers are nearly too late.
	nearlyLate := l.recent > 0.5*l.longest.Seconds()
	e.stalls, e.answers = e.stalls+1, 0
	e.overloaded = e.proven || e.stalls > 1 || nearlyLate && (l.recent > 1.5*c.idle.mean || e.trusted.answers > 0 || c.idle.answers < 30)
	if e.overloaded {
		e.doubts, e.distrust = 0, min(max(2*e.distrust, 4), 128)
		if e.trusted.answers > 0 {
			c.idle, e.trusted = e.trusted, reading{}
		}
	}
	l.run = 0
	c.set(now, stalled, 1)
}

// resume ends a stall, on an answer of the given latency. After an overload it goes back to
// what is known to be safe. After a hang it makes room for all the usual calls at once.
func (c *control) resume(now time.Duration, latency float64) {
	switch c.lateness.recent = latency; {
	case c.idle.answers == 0:
		c.lift(now)
	case c.episode.overloaded:
		c.set(now, guessing, 1.2*c.idle.concurrency)
	default:
		c.set(now, guessing, max(1.5*c.idle.concurrency, 2*c.idle.met, c.idle.throughput*max(1.1*latency, min(3*c.idle.mean, 0.6*c.lateness.longest.Seconds())))+1)
	}
}

// mayStallAgain reports whether an overload has lately stalled the dependency, and the answers
// of r are still close to too late. A step up from a small limit is a large one, so that waits longer.
func (c *control) mayStallAgain(r reading) bool {
	e := &c.episode
	return e.overloaded && r.typical > max(0.6*c.lateness.longest.Seconds(), 1.15*c.idle.typical) &&
		float64(e.doubts) < float64(e.distrust)*(1+2/c.limit)
}

// keepClear holds the limit with no experiment, or lowers it if the answers of r are only just in time.
func (c *control) keepClear(now time.Duration, r reading) {
	if c.episode.doubts++; r.typical > 0.75*c.lateness.longest.Seconds() {
		c.set(now, holding, min(c.limit, max(0.7*c.limit, c.idle.concurrency)))
	} else {
		c.phase = holding
	}
}
