package balancer

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// table is a snapshot of a pool, from which a call picks an endpoint in constant time with no lock. It is replaced
// after each change of state, and as latencies change.
type table struct {
	*members
	serving    []share     // the tiers with an endpoint that is serving, in order
	toProbe    *endpoint   // the next ejected endpoint to probe, among the tiers in use
	resting    []*endpoint // sorted by the end of their rest
	ejected    []*endpoint
	lastGood   *endpoint // the ejected endpoint that answered most recently
	allEjected bool
	calm       []*endpoint   // up to two that are serving and could take more calls
	latency    time.Duration // the usual latency of the first tier that has one, or 0

	nextProbe, nextReturn, staleAt time.Duration
	staleUses                      atomic.Int64
}

// refreshEvery is the age at which a table's latencies and slow starts are out of date.
const refreshEvery = 50 * time.Millisecond

// isStale reports whether to rebuild t. That is costly in a large pool, so it waits up to a second for about one
// use per endpoint.
func (t *table) isStale(now time.Duration) bool {
	return now >= t.nextReturn || now >= t.staleAt && (t.staleUses.Add(1) >= int64(len(t.all))-4 || now >= t.staleAt+time.Second)
}

func newTable(m *members, now time.Duration) *table {
	t := &table{members: m, nextProbe: backoff.Forever, nextReturn: backoff.Forever, staleAt: now + refreshEvery}
	lastAnswer, restEnds := time.Duration(-1), map[*endpoint]time.Duration{}
	lastTier := math.MaxInt // the last tier that gets first attempts
	readings := make([]reading, 0, len(m.all))
	for _, tier := range m.tiers {
		s := share{slots: make([]slot, 0, len(tier.endpoints))}
		readings = readings[:0]
		for i, e := range tier.endpoints {
			switch r := e.read(now); r.state {
			case Serving:
				s.slots, readings = append(s.slots, slot{endpoint: e, weight: tier.weights[i]}), append(readings, r)
				s.part = max(s.part, r.ramp)
				if r.calm && len(t.calm) < 2 {
					t.calm = append(t.calm, e)
				}
			case Resting:
				t.resting, restEnds[e], t.nextReturn = append(t.resting, e), r.due, min(t.nextReturn, r.due)
			case Ejected:
				t.ejected = append(t.ejected, e)
				if r.answeredAt > lastAnswer {
					t.lastGood, lastAnswer = e, r.answeredAt
				}
				if tier.number <= lastTier && r.due < t.nextProbe {
					t.toProbe, t.nextProbe = e, r.due
				}
			}
		}
		if len(s.slots) > 0 {
			t.latency = cmp.Or(t.latency, s.weigh(readings, now))
			t.serving = append(t.serving, s)
			if s.part == 1 {
				lastTier = min(lastTier, tier.number)
			}
		}
	}
	slices.SortStableFunc(t.resting, func(a, b *endpoint) int { return cmp.Compare(restEnds[a], restEnds[b]) })
	t.allEjected = len(t.ejected) > 0 && len(t.ejected) == len(t.all)
	return t
}

func (t *table) servesBesides(e *endpoint) bool {
	return len(t.serving) > 1 || len(t.serving) == 1 && (len(t.serving[0].slots) > 1 || t.serving[0].slots[0].endpoint != e)
}

// canSpare reports whether ejecting e is safe: another endpoint has room for its calls, or none is left to
// overload.
func (t *table) canSpare(e *endpoint) bool {
	return len(t.calm) > 1 || len(t.calm) == 1 && t.calm[0] != e || !t.servesBesides(e)
}

// share is the endpoints of one tier that are serving.
type share struct {
	part  float64 // the fraction of calls that the tier accepts; below 1 in a slow start
	slots []slot
}

// slot is a column of Walker's alias method, which draws by weight in constant time.
type slot struct {
	endpoint *endpoint
	weight   float64
	keep     float64 // the chance that a draw of this slot stays here
	alias    int     // where it goes otherwise
}

// weigh scales each slot's weight by its reading, and returns the usual latency.
func (s *share) weigh(readings []reading, now time.Duration) (usual time.Duration) {
	// A harmonic mean favours the quick endpoints, without letting a single one set the standard.
	var known, speed float64
	lowestRate := 1.0
	for i, r := range readings {
		lowestRate = min(lowestRate, r.failureRate)
		if r.latency > 0 {
			known += s.slots[i].weight
			speed += s.slots[i].weight / float64(r.latency)
		}
	}
	if known > 0 {
		usual = time.Duration(known / speed)
	}
	for i, r := range readings {
		s.slots[i].weight *= r.ramp * r.merit(usual, lowestRate, now)
	}
	s.fillAliases()
	return usual
}

func (s *share) fillAliases() {
	var total float64
	for _, each := range s.slots {
		total += each.weight
	}
	var small, large []int
	for i := range s.slots {
		each := &s.slots[i]
		each.keep, each.alias = each.weight*float64(len(s.slots))/total, i
		if each.keep < 1 {
			small = append(small, i)
		} else {
			large = append(large, i)
		}
	}
	for len(small) > 0 && len(large) > 0 {
		giver, taker := &s.slots[large[0]], &s.slots[small[0]]
		taker.alias, small = large[0], small[1:]
		giver.keep -= 1 - taker.keep
		if giver.keep < 1 {
			small, large = append(small, large[0]), large[1:]
		}
	}
}

// draw returns the index of a slot, by weight, for u from 0 to 1.
func (s *share) draw(u float64) int {
	i := index(u, len(s.slots))
	if u*float64(len(s.slots))-float64(i) < s.slots[i].keep {
		return i
	}
	return s.slots[i].alias
}

// index maps u, from 0 to 1, to a number below n. It clamps, since a user's randomizer may stray.
func index(u float64, n int) int { return min(max(int(u*float64(n)), 0), n-1) }
