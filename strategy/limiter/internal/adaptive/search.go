package adaptive

import "math"

const (
	// The limit is raised toward a slowdown of aimHigh times the floor, by a factor from leastRaise
	// to mostRaise. It so passes tooSlow, and is cut to where it should give aimLow. That is a little
	// less than the dependency can take, which is how a floor that is too high comes to light.
	aimLow     = 0.85
	aimHigh    = 1.3
	tooSlow    = 1.65
	leastRaise = 1.07
	mostRaise  = 1.5
	deepestCut = 0.35
	// A change of the limit by the factor bigStep is a test. The slowdown follows it if it changes by at
	// least the power leastResponse of that factor.
	bigStep       = 1.8
	leastResponse = 0.5
	// With no queue the limit grows by double.
	double = 2
	// A cut that brings the slowdown below belowFloor times the floor is followed by another.
	belowFloor = 0.92
	// A raise that could take the latency past cliffShare of the cliff is by the factor carefulRaise.
	cliffShare   = 0.5
	carefulRaise = 1.03
)

// reading is what a window showed.
type reading struct {
	limit, latency, slowdown, doubt, lostShare float64
	// unhelped says that this first limit has made calls no better than they were with none.
	unhelped bool
	// spare says that there was room for calls that would have been lost with no limit.
	spare bool
}

// search moves the limit. Fewer calls in flight are quicker only if they queue at the dependency, so
// each change of the limit is also a test for a queue.
type search struct {
	limit   float64
	floor   float64 // the slowdown with no queue
	anchor  reading // where the limit last turned
	cutting bool
	cliff   float64 // Unless it is 0, a limit has stalled the dependency, and calls were lost after this time.
}

// step sets the next limit, which is at least least.
func (s *search) step(r reading, least float64) {
	if s.anchor.limit == 0 {
		s.anchor = r
	}
	// A few quick calls understate the spread, so below the floor the doubt is a share of the floor.
	low, high := r.slowdown/r.doubt, r.slowdown+(r.doubt-1)*max(r.slowdown, s.floor)
	better := high < belowFloor*s.floor
	s.floor = min(s.floor, high)
	slow, by, turned := low > tooSlow*s.floor, 0.0, true
	switch {
	case r.spare: // Such calls are a bonus, and no reason to test the dependency.
		by = min(max(aimHigh*s.floor/low, 1), mostRaise)
	case s.ignored(r) || slow && r.unhelped: // There is no queue, so calls have become slower.
		by = double
		if r.lostShare == 0 || r.unhelped { // Otherwise the dependency may be slow because it still works on lost calls.
			by = max(low/s.floor, double)
		}
		s.floor = max(s.floor, low)
	case better && s.cutting && r.limit > least:
		by = 1.0 / double
	case slow && r.limit > least:
		by = max(aimLow*s.floor/low, deepestCut)
	case slow: // It cannot be cut, so only a raise can show whether there is a queue.
		by = double
	default:
		if s.cutting { // The cut has emptied any queue.
			s.floor = max(s.floor, low)
		}
		// A raise that is much smaller than the doubt would show nothing.
		by, turned = min(max(aimHigh*s.floor/low, leastRaise, math.Sqrt(r.doubt)), mostRaise), s.cutting
	}
	if s.cliff > 0 { // A queue that other clients share ignores one limit, but follows when they all rise.
		by = min(by, max(cliffShare*s.cliff/r.latency, carefulRaise))
	}
	if turned {
		s.anchor = r
	}
	s.scale(by, least)
}

// ignored reports whether the limit has taken a big step since the anchor, and the slowdown has not followed.
func (s *search) ignored(r reading) bool {
	step := math.Log(r.limit / s.anchor.limit)
	return math.Abs(step) >= math.Log(bigStep) && math.Log(r.slowdown/s.anchor.slowdown)/step <= leastResponse
}

func (s *search) scale(by, least float64) { s.limit, s.cutting = max(s.limit*by, least), by < 1 }
