package breaker

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
)

const (
	// maxRoutes bounds the routes that a circuit tells apart. Once so many have failed, the
	// trouble is the whole dependency's, and the other routes count as one.
	maxRoutes = 16
	// routeMemory is how long a closed circuit remembers a route that is not called.
	routeMemory = time.Minute
)

// routes is what a circuit knows of the routes that have failed lately. Circuit.mu guards it.
type routes struct {
	// failing says that the latest call of some route has failed. While none has, a call takes no lock.
	failing atomic.Bool
	list    []*route // at most maxRoutes, and then one for the rest
}

// route is the record of one route's failures.
type route struct {
	name   string
	isRest bool
	// tried runs from the latest failed or slow call, or the latest probe.
	tried clock.Stopwatch
	routeRun
}

// routeRun describes the failures of a route since its latest success.
type routeRun struct {
	failures int
	began    clock.Stopwatch
	// took is how long the latest one took, if the breaker timed it.
	took time.Duration
	// tooShort is the longest deadline that a call has missed. Any other failure resets it to 0.
	tooShort time.Duration
	// alone says that another route has been served meanwhile.
	alone bool
	// breakDuration is the time between probes once the route is cut off, and until then 0.
	breakDuration time.Duration
}

// find returns the record that applies to the route of ctx, or nil.
func (rs *routes) find(ctx pipeline.Context) *route {
	if len(rs.list) == 0 {
		return nil
	}
	name := routeOf(ctx)
	var rest *route
	for _, r := range rs.list {
		if r.isRest {
			rest = r
		} else if r.name == name {
			return r
		}
	}
	return rest
}

func routeOf(ctx pipeline.Context) string { return keyed.Bounded(pipeline.Route(ctx.Context)) }

// record is find, but makes a record if there is none.
func (rs *routes) record(ctx pipeline.Context) *route {
	if r := rs.find(ctx); r != nil {
		return r
	}
	r := &route{isRest: true}
	if len(rs.list) < maxRoutes {
		r = &route{name: strings.Clone(routeOf(ctx))} // The name may be a slice of a large request.
	}
	rs.list = append(rs.list, r)
	return r
}

// forget drops the records that gone picks.
func (rs *routes) forget(gone func(*route) bool) {
	rs.list = slices.DeleteFunc(rs.list, gone)
	rs.failing.Store(slices.ContainsFunc(rs.list, func(r *route) bool { return r.failures > 0 }))
}

// forgetStaleRoutes keeps every record of an open circuit, since a route without one passes. The caller holds mu.
func (c *Circuit) forgetStaleRoutes() {
	c.routes.forget(func(r *route) bool { return c.state == Closed && r.isStale() })
}

func (r *route) isStale() bool { return r.tried.Elapsed()-r.breakDuration > routeMemory }

func (r *route) isCutOff() bool { return r.breakDuration > 0 }

// mayFareBetter reports whether a call is unlike those of its route that failed, as it has more
// time than they had. The failures of other routes, where r is nil, say nothing of it either.
func (r *route) mayFareBetter(call *callInfo) bool {
	return r == nil || r.tooShort > 0 && call.timeLeft() > r.tooShort
}

// hasRested reports whether r may probe an open circuit out of turn. A route that failed once by chance
// would otherwise lose every turn to a busy one that always fails. Each failure doubles the rest.
func (r *route) hasRested(breakDuration time.Duration) bool {
	return r.tried.Elapsed() >= backoff.Exponential(breakDuration, max(r.failures, 1))
}

// refuseRoute returns nil if the closed circuit c lets the call's route pass. The caller holds mu.
func (c *Circuit) refuseRoute(call *callInfo) *refusal {
	r := c.routes.find(call.ctx)
	if r == nil || !r.isCutOff() || r.mayFareBetter(call) {
		return nil
	}
	left := r.breakDuration - r.tried.Elapsed()
	if left <= 0 && !call.onlyIfClosed {
		r.tried = clock.Start(call.ctx.Clock())
		return nil
	}
	// The reason does not name the route, since it goes into events.
	const reason = "the call's route is cut off, as its calls fail while other routes are served"
	return &refusal{&OpenError{State: Open, Delay: max(left, 0)}, reason, r.began.Elapsed(), r.took, c.nextChange()}
}

// speaksForRoute reports whether the call that a admitted is recent enough to count. The caller holds mu.
func (c *Circuit) speaksForRoute(a admission) bool {
	return c.current != nil && !c.heldClosed && (a.period == c.current || a.probe > 0 && a.period.outage == c.current.outage)
}

// routeAnswered ends the run of failures of a call's route. A slow call puts its route on record too.
func (c *Circuit) routeAnswered(ctx pipeline.Context, a admission, slow bool) {
	if !slow && !c.routes.failing.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.speaksForRoute(a) {
		return
	}
	own := c.routes.find(ctx)
	if slow {
		own = c.routes.record(ctx)
		own.tried = clock.Start(ctx.Clock())
	}
	for _, r := range c.routes.list {
		r.alone = r.failures > 0
	}
	if own != nil {
		if own.isCutOff() {
			c.wakeWaiting()
		}
		own.routeRun = routeRun{}
	}
	c.forgetStaleRoutes()
}

// routeFailed counts a failure against a call's route. It returns the route's run, which is empty if the
// call is out of date.
func (c *Circuit) routeFailed(ctx pipeline.Context, a admission, f failure) routeRun {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.speaksForRoute(a) {
		return routeRun{}
	}
	c.forgetStaleRoutes()
	r := c.routes.record(ctx)
	if !r.isCutOff() { // Otherwise calls that hang would put off the next probe.
		r.tried = clock.Start(ctx.Clock())
	}
	if r.failures == 0 {
		r.began = r.tried
	}
	r.failures++
	r.took = f.took
	if f.byDeadline {
		r.tooShort = max(r.tooShort, f.took)
	} else {
		r.tooShort = 0
	}
	c.routes.failing.Store(true)
	return r.routeRun
}

// cutOff lets only one call of a call's route pass in each break, until one succeeds.
func (c *Circuit) cutOff(ctx pipeline.Context, breakDuration time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.routes.find(ctx); r != nil && r.alone {
		r.breakDuration = breakDuration
	}
}

// describe names the routes that pick chooses, each with its failures.
func (rs *routes) describe(pick func(*route) bool) string {
	var parts []string
	for _, r := range rs.list {
		name := fmt.Sprintf("%q", r.name)
		if r.isRest {
			name = "any other"
		}
		if pick(r) {
			parts = append(parts, fmt.Sprintf("%s (%d failed in a row)", name, r.failures))
		}
	}
	return strings.Join(parts, ", ")
}
