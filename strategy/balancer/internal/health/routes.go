// Package health decides how well an endpoint is doing. [Routes] judges each call against the others of
// its route, and an endpoint's [Record] adds up the verdicts. It has no clock, and changes no endpoint's state.
package health

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// Slots bounds what is kept of routes. Those that share a slot are judged as one route of mixed calls.
	Slots = math.MaxUint8 + 1
	// An answer is late after lateFactor times its route's usual time. A call whose caller left would have
	// taken longer still, so it is overdue after overdueFactor times, or after ample if no time is usual yet.
	lateFactor, overdueFactor, ample = 3, 1.5, time.Second
	// The usual time moves by itself divided by these, and so settles where two fifths of calls are quicker.
	stepUp, stepDown = 30, 20
	// firstLateRate is high because a route's quick answers come first, and say nothing of its slow ones.
	firstLateRate = 0.5

	memory = 64               // about the number of calls that a route's rates are taken over
	noise  = time.Millisecond // the least that a call is taken to last, so that scheduling makes none look slow
	lately = 2 * time.Second  // how long a route's success shows that the dependency is up
	tick   = lately / 16      // how exact the time of that success is, which spares most calls a write
)

// Result is how a call or a stream ended.
type Result int

// The results. [Routes.Judge] leaves only the first four.
const (
	Unknown   Result = iota // It says nothing of the endpoint.
	Succeeded               // It ended well.
	Declined                // It ended in an error that is no fault, so its speed means nothing.
	Failed                  // It ended in a fault.
	Canceled                // Its caller left.
	OutOfTime               // Its caller's deadline passed.
)

// Route is the slot of a route.
type Route uint8

// RouteOf returns the slot of the route with that name, by its FNV-1a hash.
func RouteOf(name string) Route {
	const offset, prime, half = 2166136261, 16777619, 16
	h := uint32(offset)
	for i := range len(name) {
		h = (h ^ uint32(name[i])) * prime
	}
	return Route(h ^ h>>half)
}

// Call is a call that has been answered or has failed, or a stream that has ended.
type Call struct {
	Route     Route
	Tier      int
	Result    Result
	Busy      bool // A failure may come of too much load.
	Took, Now time.Duration

	late                  bool
	failureRate, lateRate float64 // of the route, before this call
}

// Routes is what is usual for each route of a pool. It is safe for concurrent use: calls that race may
// lose a sample, which does no harm.
type Routes struct {
	// OfStreams says that its calls are streams, each timed from its answer.
	OfStreams bool

	norms   [Slots]norm // by route and tier, since tiers are not alike
	spreads [Slots]struct {
		failedAt           atomic.Pointer[Record] // where the route first failed after its latest success
		elsewhere          atomic.Bool            // It has failed at another endpoint too.
		since, succeededAt atomic.Int64
	}
}

// norm is how the calls of a route usually go. Its times are 0 until one has succeeded.
type norm struct{ usual, slowest, lateRate, failureRate number }

// Judge compares a call to an endpoint with the others of its route, and adds it to them. It settles what the
// Result says of that endpoint.
func (r *Routes) Judge(c *Call, at *Record) {
	n, s := &r.norms[c.Route+Route(c.Tier)], &r.spreads[c.Route]
	c.failureRate, c.lateRate = n.failureRate.load(), n.lateRate.load()
	if c.Result == Canceled || c.Result == OutOfTime {
		c.Result = r.ofLeaving(c)
	}
	if c.Result == Unknown {
		return
	}
	n.failureRate.average(c.Result == Failed)
	if c.Result == Succeeded {
		c.late = n.time(max(c.Took, noise))
	}
	switch first := s.failedAt.Load(); {
	case c.Result != Failed && (first != nil || s.succeededAt.Load() <= int64(c.Now)):
		s.failedAt.Store(nil)
		s.succeededAt.Store(int64(c.Now + tick))
	case c.Result == Failed && first == nil:
		s.elsewhere.Store(false)
		s.failedAt.Store(at)
		s.since.Store(int64(c.Now + tick))
	case c.Result == Failed && first != at:
		s.elsewhere.Store(true)
	}
	if c.Result == Failed && r.IsBroken(c.Route, c.Now) {
		c.Result = Unknown
	}
}

// ofLeaving decides what it means that a caller left. That is a failure only once the call was overdue.
func (r *Routes) ofLeaving(c *Call) Result {
	if !r.OfStreams {
		if c.Took >= r.Patience(c.Route, c.Tier) {
			return Failed
		}
		return Unknown
	}
	// A stream's time is also its reader's, and it may have no end of its own.
	slowest := r.Slowest(c.Route, c.Tier)
	if c.Took < max(slowest, ample) || slowest == 0 && c.Result == Canceled {
		return Declined
	}
	return Failed
}

// IsBroken reports whether a route's failures are its own: it has failed at several endpoints since it last
// succeeded, and they are up. For a stream its answer shows that, and for a call another route must.
func (r *Routes) IsBroken(route Route, now time.Duration) bool {
	s := &r.spreads[route]
	if s.failedAt.Load() == nil || !s.elsewhere.Load() {
		return false
	}
	up, after := r.OfStreams, max(min(s.since.Load(), int64(now-lately)), 0)
	for i := 0; i < Slots && !up; i++ {
		up = r.spreads[i].succeededAt.Load() > after && r.spreads[i].failedAt.Load() == nil
	}
	return up
}

// Patience returns how long a call may take before it is overdue.
func (r *Routes) Patience(route Route, tier int) time.Duration {
	if usual := r.norms[route+Route(tier)].usual.load(); usual > 0 {
		return time.Duration(overdueFactor*usual) + noise
	}
	return ample
}

// Slowest returns about the longest that a recent success took, or 0 if there has been none.
func (r *Routes) Slowest(route Route, tier int) time.Duration {
	return time.Duration(r.norms[route+Route(tier)].slowest.load())
}

// time adds the duration of a success, and reports whether it was late.
func (n *norm) time(took time.Duration) (late bool) {
	usual, slowest := time.Duration(n.usual.load()), time.Duration(n.slowest.load())
	if usual == 0 {
		usual = took
		n.lateRate.store(firstLateRate)
	}
	late = took > lateFactor*usual
	n.lateRate.average(late)
	n.slowest.store(float64(max(took, slowest-slowest/memory)))
	n.usual.store(float64(min(max(took, usual-usual/stepDown), usual+usual/stepUp)))
	return late
}

// number is an atomic float64 that is written only when it changes.
type number struct{ bits atomic.Uint64 }

func (n *number) load() float64 { return math.Float64frombits(n.bits.Load()) }

func (n *number) store(x float64) {
	if x != n.load() {
		n.bits.Store(math.Float64bits(x))
	}
}

// average moves a rate toward an event that did or did not happen. It stops falling once the event is rare.
func (n *number) average(happened bool) {
	if rate := n.load(); happened {
		n.store(rate + (1-rate)/memory)
	} else if rate > rare {
		n.store(rate - rate/memory)
	}
}
