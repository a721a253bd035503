package adaptive

import "math"

const (
	// A window takes new calls until windowCalls have ended, or fewestAnswers were answered and
	// windowLatencies latencies have passed. It then waits for all but stragglerShare of its calls.
	windowCalls     = 10
	fewestAnswers   = 7
	windowLatencies = 2
	stragglerShare  = 0.1
)

// cost compares the time spent on some calls with the work that came of it.
type cost struct {
	calls, lost   float64
	time, squares float64
	// work is the sum of the answered calls' baselines, and variance that of the sum.
	work, variance float64
}

func (c *cost) add(h *history, took float64, answered bool) {
	c.calls, c.time, c.squares = c.calls+1, c.time+took, c.squares+took*took
	if answered {
		c.work, c.variance = c.work+h.baseline(), c.variance+h.variance()
	} else {
		c.lost++
	}
}

func (c *cost) answers() float64   { return c.calls - c.lost }
func (c *cost) lostShare() float64 { return c.lost / max(c.calls, 1) }

// slowdown is 1 for calls that are all answered at their baselines. Both waiting and losses raise it.
func (c *cost) slowdown() float64 { return c.time / c.work }

// doubt is the factor by which chance may have moved the slowdown: one standard error, by the
// routes' histories or by these calls, whichever is more.
func (c *cost) doubt() float64 {
	own := max(c.squares-c.time*c.time/c.calls, 0)
	return 1 + math.Sqrt(max(c.variance/(c.work*c.work), own/(c.time*c.time))+c.lostShare()/c.answers())
}

// window measures one limit, by calls that began when it was reached.
type window struct {
	cost
	id      uint64
	entered stretch
	crowd   float64 // the sum of the calls in flight as each entered
	spare   bool    // as in a reading
	// These are the number of calls with no verdict yet, and the sums of their starts and baselines.
	pending, pendingStarts, pendingWork float64
}

func (w *window) reset() { *w = window{id: w.id + 1} }

func (w *window) full(now float64) bool {
	return w.calls >= windowCalls || w.answers() >= fewestAnswers && now-w.entered.since > windowLatencies*w.time/w.calls
}

func (w *window) enter(c *Call, inFlight int) {
	c.window, w.crowd = w.id, w.crowd+float64(inFlight)
	w.entered.add(c.began)
	w.count(c, 1)
}

// leave reports whether w was waiting for c.
func (w *window) leave(c *Call) bool {
	if c.window == 0 || c.window != w.id {
		return false
	}
	c.window = 0
	w.count(c, -1)
	return true
}

func (w *window) count(c *Call, n float64) {
	w.pending, w.pendingStarts, w.pendingWork = w.pending+n, w.pendingStarts+n*c.began, w.pendingWork+n*c.route.usual.baseline()
}

func (w *window) over(now float64) bool {
	return w.full(now) && w.pending <= stragglerShare*(w.calls+w.pending)
}

// total returns the cost of w, with the stragglers as if they ended now and fared like the others.
func (w *window) total(now float64) cost {
	return cost{
		calls: w.calls + w.pending,
		lost:  w.lost + w.pending*w.lostShare(),
		time:  w.time + max(w.pending*now-w.pendingStarts, 0),
		work:  w.work + w.pendingWork*(1-w.lostShare()),
	}
}
