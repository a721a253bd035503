package limiter

import (
	"math"
	"time"
)

// The knee is the number of calls in flight that just keeps a dependency busy. More only
// wait in its queue. These are multiples of it.
const (
	// target is the limit to hold. Above the knee, the dependency is never idle.
	target = 1.55
	// The limit stays as it is while the calls in flight seem to be from roomy to crowded.
	roomy, crowded = 1.25, 1.9
	// dip is the limit under which latency is measured with no queue.
	dip = 0.75
)

// The windows between dips double from the first of these to the second.
const firstDipAfter, lastDipAfter = 20, 80

// episode is what a control knows from when it sets a limit until it lifts it.
type episode struct {
	proven bool // Latency has followed the limit.
	raises int  // This counts the raises in a row.
	// These count windows: under the present limit, crowded ones in a row, ones in a row in
	// which no call had to wait, and those from one dip to the next.
	held, crowded, unused, dipAfter int
	// unlimited is the calls that were in flight when the present limit was guessed or lowered.
	unlimited reading
	// believedGoodput is that of the latest window that was taken for idle.
	believedGoodput float64
	stallHistory
}

// review takes a window under a limit, and decides on the next limit.
func (c *control) review(now time.Duration, r reading, heldBack bool) {
	e := &c.episode
	if e.unused++; heldBack {
		e.unused = 0
	}
	if r.typical < 1.1*c.idle.typical && r.late > c.idle.late && c.idle.failed+c.idle.overloaded+r.late < 1 {
		c.idle.late = r.late // A queue that made some calls late would slow the others too.
	}
	switch {
	case e.unused >= 10 || e.unused >= 3 && !e.proven && e.stalls < 2:
		c.endEpisode(now)
	case c.mayStallAgain(r):
		c.keepClear(now, r)
	case c.phase == lowering:
		c.afterLowering(now, r)
	case !heldBack && (r.crowding(c.idle) <= crowded || e.stalls < 2):
		// The limit was not reached, so the window says nothing of it.
	case c.phase == holding:
		c.hold(now, r)
	default:
		c.afterRaising(now, r)
	}
}

// set starts a phase under a new limit.
func (c *control) set(now time.Duration, p phase, limit float64) {
	c.phase, c.limit, c.settling, c.settledFrom, c.window = p, max(limit, 1), true, now, window{began: now}
	c.abandoned, c.cleared = false, false
	c.episode.held, c.episode.crowded, c.episode.unlimited = 0, 0, reading{}
	if c.episode.proven {
		c.settledFrom += seconds(c.idle.mean) // The first calls under a higher limit find the queue as it was.
	}
	if p != raising {
		c.episode.raises = 0
	}
}

// lift ends the limit. The episode's distrust stays, in case a stall follows.
func (c *control) lift(now time.Duration) {
	c.set(now, watching, 0)
	c.limit, c.settling, c.onset, c.episode.proven, c.episode.dipAfter, c.episode.unused = 0, false, onset{}, false, 0, 0
	c.onset.setMark(now, c.idle)
}

// endEpisode lifts the limit, and forgets the trouble that led to it.
func (c *control) endEpisode(now time.Duration) {
	c.episode = episode{}
	c.lift(now)
}

// lower sets the limit to a share of the concurrency of r.
func (c *control) lower(now time.Duration, r reading, share float64) {
	c.before = r
	c.set(now, lowering, math.Round(share*r.concurrency))
}

// raise takes larger steps as long as they change nothing.
func (c *control) raise(now time.Duration) {
	step := [...]float64{1.25, 1.5, 2}[min(c.episode.raises, 2)]
	c.episode.raises++
	c.set(now, raising, max(c.limit*step, c.limit+1))
}

// followed reports whether strain moved with the concurrency, from the reading low to high.
func (c *control) followed(low, high reading) bool {
	return seemsToFollow(low, high) && (c.episode.proven || high.strain()-low.strain() > 2*math.Hypot(low.strainError(), high.strainError()))
}

// seemsToFollow is followed, but for the chance that the readings are too short to tell.
func seemsToFollow(low, high reading) bool {
	return high.strain()-low.strain() > max(0.4*min(math.Log(high.concurrency/low.concurrency), 0.7), 0.1)
}

// believe takes r for the dependency with no queue.
func (c *control) believe(r reading) {
	if e := &c.episode; r.crowding(c.idle) > roomy && e.trusted.answers == 0 {
		e.trusted = c.idle
	} else if r.typical < e.trusted.typical {
		e.trusted = reading{}
	}
	c.episode.believedGoodput = r.goodput
	r.goodput, r.met, r.arrivals = max(r.goodput, c.before.goodput), max(r.met, c.before.met), max(r.arrivals, c.before.arrivals)
	// A short window tends to lack the slow calls, so the mean keeps most of its old lead.
	r.mean = max(r.mean, r.typical*math.Pow(c.idle.mean/c.idle.typical, 0.8))
	c.idle = r
}

// afterLowering cuts again while that still shortens a queue, and then settles on a limit.
func (c *control) afterLowering(now time.Duration, r reading) {
	e, fell := &c.episode, c.followed(r, c.before)
	change := math.Exp(r.strain() - c.idle.strain())
	// Unless latency has come down to just what it was with no queue, there may still be one.
	// Below the knee goodput falls too, so the same goes if that has not.
	busy := r.goodput > 0.92*c.before.goodput
	if fell && c.limit > 1 && (change > 1.4 || change < 0.85 || busy) || r.late > 0.5 && r.late > 2*c.idle.late && c.limit > max(c.idle.concurrency, 1) {
		if e.proven = true; change < 1 {
			c.idle = r
		}
		r.goodput = max(r.goodput, c.before.goodput)
		c.lower(now, r, min(max(dip/r.crowding(c.idle), 0.4, c.idle.concurrency/r.concurrency), 0.7))
		return
	}
	if !fell && !e.proven && e.unlimited.typical > 2*r.typical {
		// The calls that were left in flight took far longer. That may be a queue or a slow few, and a raise will tell.
		c.before, e.raises = r, 2
		c.raise(now)
		return
	}
	switch c.believe(r); {
	case !fell && !e.proven:
		c.idle.concurrency = c.before.concurrency
		c.lift(now)
	default:
		e.proven, e.dipAfter = true, min(max(2*e.dipAfter, firstDipAfter), lastDipAfter)
		limit := max(target*r.concurrency*min(c.idle.goodput/r.goodput, 2), r.concurrency+1)
		if fell {
			c.set(now, holding, limit)
		} else {
			c.set(now, guessing, limit)
		}
	}
}

// afterRaising goes on raising until latency follows.
func (c *control) afterRaising(now time.Duration, r reading) {
	e, crowding := &c.episode, r.crowding(c.idle)
	switch {
	case crowding < roomy:
		if c.phase == guessing {
			e.raises = 1
		}
		c.raiseFromSafe(now, r)
	case e.unlimited.answers > 0 && e.unlimited.answeredShare() > 0.8 && math.Abs(math.Log(e.unlimited.typical/r.typical)) < math.Log(notableRise):
		c.before = e.unlimited // Far more calls at once were no slower, so the dependency is just slower.
		c.believe(r)
		c.lift(now)
	case c.phase == guessing:
		c.before, e.raises = r, 1
		if crowding > crowded {
			e.raises = 2
		}
		c.raise(now)
	case c.phase == raising && !c.followed(c.before, r) && seemsToFollow(c.before, r) && e.raises < 4:
		c.raise(now) // Chance could explain it, but not after another step.
	case c.phase == raising && !c.followed(c.before, r) && r.concurrency < 1.4*c.before.concurrency && crowding > crowded && c.before.crowding(c.idle) > roomy:
		c.raise(now) // The step was too small to tell.
	case c.phase == raising && !c.followed(c.before, r) && r.concurrency >= 1.4*c.before.concurrency:
		c.believe(r) // A large step changed nothing, so the dependency is just slower.
		c.before = r
		c.raise(now)
	case c.phase == raising && e.trusted.answers > 0 && r.goodput < 1.25*e.believedGoodput:
		// The dependency was already busy in the reading that passed for idle.
		e.proven, c.idle, e.trusted = true, e.trusted, reading{}
		c.lower(now, r, 0.4)
	default:
		if e.proven = true; e.dipAfter == 0 && c.idle.answers >= 30 {
			e.dipAfter = firstDipAfter // A shorter idle reading may be from a cold start in a queue, so it is checked at once.
		}
		if crowding > crowded {
			c.set(now, holding, c.limit*max(target/crowding, 0.5))
		} else {
			c.phase, e.raises = holding, 0
		}
	}
}

// raiseFromSafe raises the limit after a window with no sign of a queue.
func (c *control) raiseFromSafe(now time.Duration, r reading) {
	// If the calls that ended account for few of the permits, the slow ones are missing from r.
	if c.before = r; c.idle.slowerThan(r) > 0 && r.concurrency > 0.6*c.limit {
		c.believe(r)
		c.episode.trusted = reading{}
	}
	c.idle.concurrency, c.idle.goodput = max(c.idle.concurrency, r.concurrency), max(c.idle.goodput, r.goodput)
	c.raise(now)
}

// hold keeps a proven limit, with a dip now and then so that the idle reading cannot drift.
func (c *control) hold(now time.Duration, r reading) {
	e, crowding := &c.episode, r.crowding(c.idle)
	if e.crowded++; crowding <= crowded*(1+1/c.limit) {
		e.crowded = 0
	}
	switch e.held++; {
	case crowding < roomy:
		c.raiseFromSafe(now, r)
	case c.limit < 2: // It can go no lower, so only a raise can show anything.
		c.before = r
		c.raise(now)
	case e.crowded >= 2 || crowding > 2*crowded:
		e.dipAfter = 0
		c.lower(now, r, 0.6)
	case e.held >= e.dipAfter:
		c.lower(now, r, dip/min(crowding, target))
	}
}
