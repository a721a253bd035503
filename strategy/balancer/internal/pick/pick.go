// Package pick chooses among endpoints that are all fit for a call. It knows nothing of tiers or ejection.
package pick

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/randomizer"
)

const (
	draws  = 8 // bounds the search for a candidate that accepts the call
	rivals = 3 // the number of candidates whose load a busy one is compared with
)

// Standing is how a candidate is doing now.
type Standing struct {
	Merit, Warmth float64 // the parts of its share that its health and its slow start allow, above 0 and up to 1
	Waiting, Open int64   // the calls that it has yet to answer, and the answers that have yet to end
}

// Candidate is an endpoint.
type Candidate interface {
	Standing(now time.Duration) Standing
	// IsStrained reports whether it has no room for another's share.
	IsStrained(now time.Duration) bool
}

// Set is candidates with weights. It does not change once it is made.
type Set[T Candidate] struct {
	Members []T
	weights []float64
	ends    []float64 // The members lie end to end from 0 to 1, each as long as its share.
	guide   []int     // the member in which each of as many equal parts begins
}

// NewSet returns a set that keeps both slices. Each weight is above 0.
func NewSet[T Candidate](members []T, weights []float64) Set[T] {
	s := Set[T]{Members: members, weights: weights}
	var sum, total float64
	for _, w := range weights {
		total += w
	}
	for i, w := range weights {
		sum += w
		s.ends = append(s.ends, sum/total)
		for float64(len(s.guide)) < s.ends[i]*float64(len(weights)) {
			s.guide = append(s.guide, i)
		}
	}
	return s
}

// Pick draws a candidate by weight, merit and warmth, and then prefers a rival that has clearly less load.
// Where there is no room to move calls, only weight and load count. The set must not be empty.
func (s *Set[T]) Pick(random randomizer.Randomizer, now time.Duration) T {
	chosen, a, noRoom := s.accept(random, now)
	for i := 0; i < rivals && a.Waiting+a.Open > 0; i++ {
		rival := s.draw(random)
		b := s.Members[rival].Standing(now)
		onlyLoad := noRoom || s.Members[chosen].IsStrained(now) && s.Members[rival].IsStrained(now)
		if isBusier(a, b, s.weights[chosen]/s.weights[rival], onlyLoad) {
			chosen, a = rival, b
		}
	}
	return s.Members[chosen]
}

// accept draws until a candidate accepts the call, or else returns the likeliest. A call that would
// move to a strained candidate stays with the first, since moving it would only move the trouble.
func (s *Set[T]) accept(random randomizer.Randomizer, now time.Duration) (best int, standing Standing, noRoom bool) {
	first := s.draw(random)
	for n, i := 0, first; n < draws; n, i = n+1, s.draw(random) {
		next := s.Members[i].Standing(now)
		switch part := next.Merit * next.Warmth; {
		case i != first && s.Members[i].IsStrained(now):
			return first, s.Members[first].Standing(now), true
		case part == 1 || random.Float64() < part:
			return i, next, false
		case part > standing.Merit*standing.Warmth:
			best, standing = i, next
		}
	}
	return best, standing, false
}

// draw returns the index of a member, by weight, in constant time on average.
func (s *Set[T]) draw(random randomizer.Randomizer) int {
	u := random.Float64()
	i := s.guide[Index(u, len(s.guide))]
	for i < len(s.ends)-1 && u >= s.ends[i] {
		i++
	}
	return i
}

// Index maps u, from 0 to 1, to a number below n. It clamps, since a user's randomizer may stray.
func Index(u float64, n int) int { return min(max(int(u*float64(n)), 0), n-1) }

// isBusier reports whether a has more than its part of the load of a and b, by over a standard deviation.
// Ratio is that of their weights.
func isBusier(a, b Standing, ratio float64, onlyLoad bool) bool {
	if onlyLoad {
		a.Merit, a.Warmth, b.Merit, b.Warmth = 1, 1, 1, 1
	}
	// The call itself counts against b, so that an idle candidate does not win whatever its merit. Open
	// streams are left out of a slow start, since a cold endpoint that has answered has done the hard part.
	load := float64(a.Waiting)/a.Warmth + float64(a.Open)
	total := load + float64(b.Waiting+1)/b.Warmth + float64(b.Open)
	part := ratio * a.Merit / (ratio*a.Merit + b.Merit)
	return load-part*total > math.Sqrt(total*part*(1-part))
}
