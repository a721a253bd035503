package limiter

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// phase is what a control is doing.
type phase int

const (
	watching phase = iota // There is no limit.
	guessing              // The limit was set in haste, and nothing has shown that it is needed.
	raising               // The limit was raised, to see whether latency follows.
	lowering              // The limit was lowered, to see the same.
	holding               // The limit has proved to be above the knee.
	stalled               // Nothing is answered, so the limit is the least.
)

// control is the policy of an [Adaptive]: arithmetic alone, with no lock or clock.
//
// Latency cannot tell a queue from a dependency that has become slower, but a change of
// the limit can: only behind a queue does latency follow the calls in flight. So each
// limit is an experiment, and one that changes nothing is raised or lifted.
type control struct {
	phase  phase
	limit  float64 // 0 while watching
	window window
	// settling says that the window waits for the calls of an earlier limit to end. Calls
	// that began at settledFrom or later are under the present one.
	settling    bool
	settledFrom time.Duration
	// abandoned says that callers have left meanwhile, whose calls may still be in the
	// dependency's queue. Cleared says that a later call has come through that queue.
	abandoned, cleared bool

	// idle is the dependency with no queue. Its concurrency is known to be safe.
	idle reading
	// latest is the last window, and before the one that the experiment is compared with.
	latest, before reading
	// arrived and ended count the calls of the last several windows.
	arrived, ended float64

	onset    onset
	lateness lateness
	episode  episode
}

// usualLatency returns the mean in seconds with no queue, or 0 before the first answer.
func (c *control) usualLatency() float64 {
	if c.idle.answers > 0 {
		return c.idle.mean
	}
	return c.window.sum / max(float64(c.window.answered), 1)
}

// growth is above 0 when more calls have lately arrived than ended, and from -1 to 1.
func (c *control) growth() float64 { return (c.arrived - c.ended) / max(c.arrived+c.ended, 1) }

// silent reports whether answers are long overdue.
func (c *control) silent(now time.Duration) bool {
	gap := (now - c.lateness.answeredAt).Seconds()
	return gap > 4*max(c.lateness.recent, c.usualLatency()) && gap*c.latest.goodput > 10
}

// arrive takes a call that asks for a permit.
func (c *control) arrive(now time.Duration, repeat bool, inFlight int) {
	w := &c.window
	w.arrived++
	w.met += float64(inFlight + 1)
	if !repeat {
		w.first++
	}
	if float64(inFlight) < c.idle.concurrency { // Whatever queue there was has run empty, as it does between bursts.
		c.onset.rises, c.onset.rising = 0, false
	}
	// A dependency that thrashes stops answering before a second rise can be seen.
	if n := float64(inFlight); c.phase == watching && (c.onset.surges(now, n, &c.idle) || c.onset.rising && n > 4*c.idle.concurrency && c.silent(now)) {
		goodput := c.latest.goodput
		if w.answered >= minAnswers {
			goodput = max(goodput, w.read(now).goodput)
		}
		c.set(now, guessing, 1.2*max(c.idle.concurrency, goodput*c.idle.mean))
	}
}

// ending is how a call ended.
type ending struct {
	// These four are those of its admission.
	began, waited time.Duration
	generation    uint32
	repeat        bool

	kind outcome.Kind
	// counted is false for a call that was written off, and overBound is true for one that
	// took more than MaxLatency.
	counted, overBound bool
}

func (e *ending) late() bool { return e.kind == outcome.KindTimedOut || e.kind == outcome.KindCanceled }
func (e *ending) answered() bool {
	return e.kind == outcome.KindAnswered || e.kind == outcome.KindCallerFault
}

// record takes a call that has ended, which inFlight still includes.
func (c *control) record(e *ending, now time.Duration, inFlight int) {
	took, l := max(now-e.began, 1), &c.lateness
	// Retries of a few doomed calls would outvote the rest, and a caller who spent most of
	// its time in our queue says little of the dependency.
	votes := !e.repeat && (!e.late() || e.waited <= took)
	if e.answered() {
		if c.silent(now) {
			c.endSilence(e.began, now)
		}
		if l.addAnswer(e.began, now); e.counted {
			l.recent += (took.Seconds() - l.recent) / 4
		}
		c.episode.addAnswer()
	} else if e.late() {
		if l.longest = max(l.longest, took); e.waited < took/4 {
			l.longest = max(took, l.longest-l.longest/64)
		}
	}
	if e.counted {
		c.window.add(e, took.Seconds(), c.usualLatency(), votes)
	}
	if votes && c.phase != stalled && (e.answered() || e.late()) {
		l.count(e.late())
	}

	usual := c.usualLatency()
	c.abandoned = c.abandoned || c.phase == lowering && e.late() && took.Seconds() > 4*usual

	switch {
	case c.phase == stalled:
		if e.answered() {
			c.resume(now, took.Seconds())
		}
	// A deadline that is too short for a healthy call is no sign of a stall.
	case e.late() && votes && (e.overBound || usual > 0 && took.Seconds() > 1.25*usual) && l.stalls(e.began, now, usual):
		c.stall(now)
	case c.phase == watching && e.kind == outcome.KindFailed && c.onset.failsSlowly(took.Seconds(), float64(inFlight), &c.idle):
		c.set(now, guessing, 1.2*c.idle.concurrency)
	case c.settling && float64(inFlight) > math.Ceil(c.limit):
		if c.settledFrom = max(c.settledFrom, now); c.drainsSurge() && (now-c.window.began).Seconds() > c.idle.mean {
			c.limit = max(c.limit, 1.2*c.window.read(now).goodput*c.idle.mean)
		}
	case c.settling:
		if e.answered() && e.began >= c.settledFrom {
			c.endSettling(now)
		}
	case e.answered() && c.windowIsOver(now):
		c.endWindow(now, inFlight)
	}
}

// endSilence takes the first answer after a long time with none.
func (c *control) endSilence(began, now time.Duration) {
	gap := began - c.lateness.answeredAt
	switch e := &c.episode; {
	case gap < now-began: // This call sat through it, and a window that spans it would describe neither side.
		c.window = window{began: now}
	case c.phase != watching && c.phase != stalled && !e.proven && !e.overloaded && (now-began).Seconds() < crowded*c.idle.mean:
		c.lift(now) // The answer met no queue, so calls are coming in bursts or hanging.
	default: // The window leaves out the gap, or else none would ever end between bursts.
		c.window.began = min(c.window.began+gap, now)
	}
}

// firstGuess reports whether the limit was set in haste, with no experiment or stall to go by.
func (c *control) firstGuess() bool {
	return c.phase == guessing && !c.episode.proven && c.episode.stalls == 0
}

// drainsSurge reports whether the window has the answers of calls that began with no limit.
// They show what the dependency can do.
func (c *control) drainsSurge() bool {
	return c.firstGuess() && c.window.answered >= minAnswers
}

// endSettling starts the first window under a limit.
func (c *control) endSettling(now time.Duration) {
	if c.abandoned && !c.cleared { // The calls now in flight have waited behind the abandoned ones.
		c.cleared, c.settledFrom = true, now
		return
	}
	if c.drainsSurge() || c.phase == lowering && c.window.answered >= minAnswers {
		c.episode.unlimited = c.window.read(now)
	}
	c.settling, c.window = false, window{began: now}
}

// A window lasts at least minWindow seconds. It has at least minAnswers, unless calls are held
// back by a limit that may be far too low.
const minAnswers, minWindow = 8, 0.005

func (c *control) windowIsOver(now time.Duration) bool {
	w := &c.window
	n, length := w.answered, (now - w.began).Seconds()
	if c.phase == watching {
		usual := c.usualLatency()
		return length >= max(usual, minWindow) && (n >= 30 || n >= minAnswers && (length >= 8*usual || w.arrived > 3*w.ended))
	}
	latency := w.sum / float64(n)
	if n < 4 || length < max(latency, c.idle.typical, minWindow) {
		return false // The quickest calls end first, so a short window has only those.
	}
	switch r := w.read(now); {
	case n >= 20 && r.strainError() < 0.08, n >= minAnswers && length >= 12*latency:
		return true
	case c.phase == holding:
		return false
	case c.phase == guessing || c.phase == raising && r.crowding(c.idle) < roomy:
		return n >= 20 || length >= 2*latency
	}
	return n >= 20 && length >= 3*latency
}

func (c *control) endWindow(now time.Duration, inFlight int) {
	w, r := c.window, c.window.read(now)
	if most := math.Round(c.limit); c.limit > 0 && r.concurrency > most {
		// Calls that end in batches can make a short window seem busier than it can have been.
		scale := most / r.concurrency
		r.concurrency, r.goodput, r.throughput = r.concurrency*scale, r.goodput*scale, r.throughput*scale
	}
	c.window, c.latest = window{began: now}, r
	keep := math.Exp(-(now - w.began).Seconds() / max(15*r.mean, 100/r.throughput))
	c.arrived, c.ended = c.arrived*keep+float64(w.arrived), c.ended*keep+float64(w.ended)
	if c.phase == watching {
		c.watch(now, r, float64(inFlight), w.arrived > w.ended)
	} else {
		c.review(now, r, w.heldBack)
	}
}

// watch takes a window while there is no limit, and sets one at the onset of an overload.
func (c *control) watch(now time.Duration, r reading, inFlight float64, growing bool) {
	switch c.onset.cold = c.idle.answers == 0 || c.onset.cold && !growing; {
	case c.idle.answers == 0:
		if c.idle = r; r.moreOften(r.overloaded, 0) { // Refusals are not taken for usual untested.
			c.idle.overloaded, c.idle.met = 0, 0
		}
		c.onset.setMark(now, r)
	case c.onset.cold && r.answeredShare() == 1: // After a first burst the quickest calls end first, which looks like a rise.
		c.idle.blend(r, r.answers/(r.answers+c.idle.answers))
		c.onset.setMark(now, c.idle)
	case c.onset.refuses(r, &c.idle):
		r.concurrency = r.met // Refused calls are in flight for no time.
		c.lower(now, r, dip)
	case c.onset.refusing == 0 && c.onset.queues(now, r, inFlight, growing, &c.idle):
		c.lower(now, r, min(max(0.5, c.idle.concurrency/r.concurrency), 0.7))
	}
}
