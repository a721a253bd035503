package balancer

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
	"github.com/holdfast/holdfast/strategy/balancer/internal/pick"
)

type endpoint struct {
	pool             *Pool
	name             string
	status           atomic.Pointer[status] // replaced under the pool's lock
	waiting, open    atomic.Int64           // the calls that it has yet to answer, and the results that live on
	answers, streams health.Record
	excused          atomic.Int64      // how many more hints in a row are taken to be for one route or caller
	manual           pipeline.Override // has a hold while it is drained
	hasLeft          func() bool       // made once, for each [pipeline.Choice]
	tally            *tally
	probation        // guarded by the pool's lock
}

// status is an endpoint's place in its pool. It does not change once it is stored.
type status struct {
	State
	reason         string // why it entered State
	since, restEnd time.Duration
	epoch          int // counts ejections, drains and their ends, so that a call from before one can be ignored
	ramp           ramp
	weight         int
	tier           *tier // nil if it has no weight, or has left the pool
}

// update replaces the status with a changed copy. The caller holds the pool's lock.
func (e *endpoint) update(change func(*status)) {
	s := *e.status.Load()
	change(&s)
	e.status.Store(&s)
}

func (e *endpoint) Standing(now time.Duration) pick.Standing {
	merit := min(e.answers.Merit(now), e.streams.Merit(now))
	return pick.Standing{Merit: merit, Warmth: e.status.Load().ramp.at(now), Waiting: e.waiting.Load(), Open: e.open.Load()}
}

func (e *endpoint) IsStrained(now time.Duration) bool { return e.answers.IsStrained(now) }
func (e *endpoint) inFlight() int                     { return int(e.waiting.Load() + e.open.Load()) }
func (e *endpoint) failedInARow() int                 { return max(e.answers.FailedInARow(), e.streams.FailedInARow()) }
func (s *status) isUsable() bool                      { return s.tier != nil && s.State != Drained }

// coldest is the part of its share with which a slow start begins.
const coldest = 0.1

// ramp is a slow start. The zero ramp is over.
type ramp struct{ from, length time.Duration }

// at returns the part of a full share that the slow start allows.
func (r ramp) at(now time.Duration) float64 {
	if r.length <= 0 || now >= r.from+r.length {
		return 1
	}
	return max(float64(now-r.from)/float64(r.length), coldest)
}
