package limiter

import (
	"math"
	"time"
)

// onset looks for the start of an overload while there is no limit. Each of its signs
// needs two things to change together, because one alone is usually harmless: calls in
// flight also grow with a hanging route, and latency with a slower dependency.
type onset struct {
	// mark is the reading that latency is compared with, and markAt its time.
	mark   reading
	markAt time.Duration
	// rises counts the steps by which latency has risen with no rise in goodput, and
	// steady the windows since the last step.
	rises, steady int
	// rising says that latency and the calls in flight were both rising when last seen.
	rising bool
	// cold says that the calls in flight have not grown since the first window.
	cold bool
	// refusing counts the windows in a row in which the dependency turned calls away.
	refusing int
	// crowdArrivals counts the calls that have arrived since crowdSince, from when on
	// unusually many have been in flight.
	crowdSince    time.Duration
	crowdArrivals int
	// failureTime is how long the last few failed calls took, in seconds.
	failureTime float64
}

func (o *onset) setMark(now time.Duration, r reading) { o.mark, o.markAt, o.steady = r, now, 0 }

// surges takes an arrival, and reports whether more calls are arriving than usual and far
// more are in flight than that explains. It waits for no answer, so it sees a flood early.
func (o *onset) surges(now time.Duration, inFlight float64, idle *reading) bool {
	if idle.answers < 30 || inFlight < 2*idle.met+5 {
		o.crowdArrivals = 0
		return false
	}
	if o.crowdArrivals++; o.crowdArrivals == 1 {
		o.crowdSince = now
	}
	arrivals, length := float64(o.crowdArrivals), (now - o.crowdSince).Seconds()
	if arrivals < 10 || length < 2*idle.mean {
		return false
	}
	if arrivals > 100 && length > 4*idle.mean {
		o.crowdArrivals = 0 // A long count would hide a surge that begins late.
	}
	usual, explained := idle.arrivals*length, arrivals/length*idle.mean
	return arrivals > 1.5*usual+4*math.Sqrt(usual) && inFlight > 2*explained+3*math.Sqrt(explained)
}

// failsSlowly takes a failure, and reports whether failures are getting slow as calls pile
// up. That is how the retries of an outage overload a dependency that answers nothing.
func (o *onset) failsSlowly(took, inFlight float64, idle *reading) bool {
	o.failureTime += (took - o.failureTime) / 4
	return idle.answers >= 30 && o.failureTime > 3*idle.mean && inFlight > 2*idle.met+3
}

// refuses takes a window, and reports whether the dependency has been turning calls away
// with more in flight than usual. Failures that come with slower answers count as that too.
func (o *onset) refuses(r reading, idle *reading) bool {
	sheds := r.moreOften(r.overloaded, idle.overloaded) || r.slowerThan(*idle) > 0 && r.moreOften(r.failed, idle.failed)
	if o.refusing++; !sheds || r.met <= 1.3*idle.met {
		o.refusing = 0
	}
	return o.refusing >= 2
}

// queues takes a window, and reports whether a queue is building: latency has twice risen
// while goodput did not, and more calls still arrive than end. A dependency that is only
// slower shows one such step, and then its goodput recovers. Calm windows update idle.
func (o *onset) queues(now time.Duration, r reading, inFlight float64, growing bool, idle *reading) bool {
	o.steady++
	latencies := (now - o.markAt).Seconds() / r.mean
	switch rise := r.slowerThan(o.mark); {
	case rise > 0 && inFlight > 1.2*o.mark.concurrency:
		if o.rises++; math.Log(r.goodput/o.mark.goodput) > 0.7*rise {
			o.rises = 0
		}
		o.rising = growing && r.concurrency > 1.5*idle.concurrency
		o.setMark(now, r)
		return o.rises >= 2 && o.rising
	case o.rises == 0 && r.slowerThan(*idle) == 0 || r.typical < 1.15*idle.typical:
		idle.blend(r, max(0.1, r.answers/(r.answers+idle.answers)/2))
		o.rises, o.rising = 0, false
		// The mark lags behind, so that a slow creep adds up to a step.
		if idle.typical < o.mark.typical || latencies > 30 {
			o.setMark(now, *idle)
		}
	case o.mark.slowerThan(r) > 0:
		o.rises, o.rising = 0, false
		o.setMark(now, r)
	case o.steady >= 5 && latencies > 20:
		*idle, o.rises, o.rising = r, 0, false
		o.setMark(now, r)
	case o.steady >= 4 && latencies > 4 && o.rises == 0:
		*idle, o.rising = r, false
	default:
		o.rising = o.rising && growing
	}
	return false
}
