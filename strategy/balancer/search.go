package balancer

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/randomizer"
)

// search finds the endpoint for one attempt.
type search struct {
	pool   *Pool
	table  *table
	random randomizer.Randomizer
	now    time.Duration
	// tried lists the endpoints that this execution has used, and refused those that refused this attempt.
	tried, refused []*endpoint
}

// run returns the best endpoint that has not refused the attempt, or nil.
func (s *search) run() (e *endpoint, isProbe bool) {
	t := s.table
	if len(s.tried) == 0 { // Prefer to probe with a first attempt, which can still be retried.
		if s.now >= t.nextProbe {
			if e := s.pool.takeProbe(s.now); e != nil {
				return e, true
			}
		}
		for i := range t.serving {
			if tier := &t.serving[i]; tier.part == 1 || i == len(t.serving)-1 || s.random.Float64() < tier.part {
				return s.lessCrowded(tier), false
			}
		}
	}
	for i := range t.serving {
		if e := s.untried(&t.serving[i]); e != nil {
			return e, false
		}
	}
	return s.lastResort()
}

// lessCrowded draws two endpoints by weight. It takes the first, unless that has far more calls in flight and may
// be hanging.
func (s *search) lessCrowded(tier *share) *endpoint {
	first := &tier.slots[tier.draw(s.random.Float64())]
	waiting := float64(first.endpoint.inFlight.Load() - 1)
	for try := 0; waiting > 0 && try < 3; try++ {
		if second := &tier.slots[tier.draw(s.random.Float64())]; second != first {
			if waiting/first.weight >= 2*float64(second.endpoint.inFlight.Load()+1)/second.weight {
				return second.endpoint
			}
			break
		}
	}
	return first.endpoint
}

// untried returns an endpoint of tier that the execution has not tried. It prefers one whose latest call did not
// fail.
func (s *search) untried(tier *share) (fallback *endpoint) {
	const draws, looks = 8, 8
	n, start := len(tier.slots), 0
	for i := range draws + min(n, len(s.tried)+looks) {
		if i < draws {
			start = tier.draw(s.random.Float64())
		}
		switch e := tier.slots[(start+max(i-draws, 0))%n].endpoint; {
		case slices.Contains(s.tried, e):
		case !e.failing.Load():
			return e
		case fallback == nil:
			fallback = e
		}
	}
	return fallback
}

// lastResort chooses when no endpoint is both serving and untried.
func (s *search) lastResort() (e *endpoint, isProbe bool) {
	t := s.table
	untried := func(e *endpoint) bool { return !slices.Contains(s.tried, e) }
	admits := func(e *endpoint) bool { return !slices.Contains(s.refused, e) }
	if e := s.anyOf(t.ejected, func(e *endpoint) bool { return untried(e) && e.startProbe(&t.opts, s.now) }); e != nil {
		return e, true
	}
	// An endpoint that failed only once is more likely to work than an ejected one.
	if e := s.triedAgain(1); e != nil {
		return e, false
	}
	// Refusals suggest an overload. Skip the ejected endpoints, or they would get all the excess calls.
	if len(s.refused) > 0 && !t.allEjected {
		if e := s.triedAgain(maxTried); e != nil || len(t.serving) > 0 {
			return e, false
		}
		return s.anyOf(t.resting, admits), false
	}
	if len(t.serving) == 0 {
		if e := s.anyOf(t.resting, admits); e != nil {
			return e, false
		}
		// The endpoint that answered most recently is the likeliest to be back.
		if e := t.lastGood; e != nil && untried(e) && s.random.Float64() < 1.0/3 {
			return e, false
		}
	}
	e = s.anyOf(t.ejected, func(e *endpoint) bool { return untried(e) && e.restsUntil() <= s.now })
	if e == nil {
		e = s.triedAgain(maxTried)
	}
	if e == nil {
		e = s.anyOf(t.ejected, untried)
	}
	if e == nil {
		e = s.anyOf(t.all, admits)
	}
	return e, false
}

// triedAgain returns the endpoint tried longest ago that is serving, has not refused this attempt,
// and has failed no more than the given number of times in a row.
func (s *search) triedAgain(failures int) *endpoint {
	for _, e := range s.tried {
		e.mu.Lock()
		fit := e.state == Serving && e.streak.run <= failures
		e.mu.Unlock()
		if fit && !slices.Contains(s.refused, e) {
			return e
		}
	}
	return nil
}

// anyOf returns a random endpoint of list that fits, or nil. It looks at only a few, to stay quick in a large
// pool.
func (s *search) anyOf(list []*endpoint, fits func(*endpoint) bool) *endpoint {
	if len(list) == 0 {
		return nil
	}
	start := index(s.random.Float64(), len(list))
	for i := range min(len(list), len(s.tried)+8) {
		if e := list[(start+i)%len(list)]; fits(e) {
			return e
		}
	}
	return nil
}
