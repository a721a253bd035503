package balancer

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/balancer/internal/pick"
)

// looks bounds the untried endpoints of each sort that a search considers, to stay quick in a large pool.
const looks = 8

// rank orders the endpoints for a later attempt, or for a first when none is serving. The lowest is best.
type rank int

const (
	fresh      rank = iota // It is serving and untried, and its latest call succeeded.
	untried                // It is serving and untried.
	stumbled               // It is serving, and has failed no more than once in a row.
	outcast                // It is ejected and untried.
	lastResort             // It is serving, or none is.
	unwilling              // It is serving, but has asked this execution to wait.
	unfit
)

// search finds the endpoint of the best rank.
type search struct {
	table *table
	now   time.Duration
	// tried lists the endpoints that this execution has used, oldest first, and refused those that refused this attempt.
	tried, refused []*endpoint
	paused         pauses
	careful        bool // The call must not be risked on an ejected endpoint while another is serving.
}

// run returns nil if every endpoint is unfit. Among equals, the one that it considers first wins.
func (s *search) run(random randomizer.Randomizer) (best *endpoint) {
	bestRank := unfit
	consider := func(list []*endpoint, from float64) {
		for i := range min(len(list), len(s.tried)+looks) {
			e := list[(pick.Index(from, len(list))+i)%len(list)]
			if r := s.rank(e); r < bestRank {
				best, bestRank = e, r
			}
		}
	}
	consider(s.tried, 0)
	for i := 0; i < len(s.table.serving) && bestRank != fresh; i++ {
		for n := 0; n < looks && bestRank != fresh; n++ {
			consider([]*endpoint{s.table.serving[i].Pick(random, s.now)}, 0)
		}
		consider(s.table.serving[i].Members, random.Float64())
	}
	consider(s.table.resting, random.Float64())
	consider(s.table.ejected, random.Float64())
	return best
}

func (s *search) rank(e *endpoint) rank {
	status := e.status.Load()
	serving, isNew, noneServes := status.State == Serving, !slices.Contains(s.tried, e), len(s.table.serving) == 0
	switch {
	case !status.isUsable() || slices.Contains(s.refused, e):
		return unfit
	case serving && s.paused.left(e, s.now) > 0:
		return unwilling
	case serving && isNew && e.failedInARow() == 0:
		return fresh
	case serving && isNew:
		return untried
	case serving && e.failedInARow() <= 1:
		return stumbled
	case isNew && status.State == Ejected && status.restEnd <= s.now && (noneServes || !s.careful):
		return outcast
	case serving || noneServes:
		return lastResort
	}
	return unfit
}
