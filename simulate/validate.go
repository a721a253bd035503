package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// These limits keep a run within a few gigabytes and a few minutes.
const (
	maxRequests        = 2_000_000
	maxCalls           = 10 * maxRequests
	maxClients         = 100_000
	maxLayers          = 10
	maxListed          = 100 // of Routes, of Callers, and of Faults
	maxFanOut          = 100
	maxCallsPerRequest = 1000
	maxCallTokens      = 100_000_000
	maxFactor          = 10_000
)

// Validate reports every invalid field, and a world of more than 2,000,000 requests.
// [Run] calls it.
func (w World) Validate() error {
	var p check.Problems
	p.Period("Duration", w.Duration)
	p.Delay("AttemptTimeout", w.AttemptTimeout)
	if w.MeasureFrom < 0 || w.MeasureFrom > 0 && w.MeasureFrom >= w.Duration {
		p.Addf("MeasureFrom", "is %v: must be at least 0 and below Duration, %v", w.MeasureFrom, w.Duration)
	}
	if w.MeasureFrom > 0 && slices.ContainsFunc(w.Callers, func(c Callers) bool { return c.Items > 0 }) {
		p.Addf("MeasureFrom", "is set, and so is Items: each client would be judged on other items")
	}
	within(&p, "Clients", w.Clients, 0, maxClients/max(w.Layers, 1))
	within(&p, "Layers", w.Layers, 0, maxLayers)
	p.Nested("Server", w.Server.problems())
	if w.Server.Latency != (Latency{}) || w.needsServerLatency() {
		p.Nested("Server.Latency", w.Server.Latency.problems())
	}
	tenant := w.Server.Quota.Tenant
	needs(&p, "Server.Quota.Tenant", tenant != "", "callers of that Tenant", slices.ContainsFunc(w.Callers, func(c Callers) bool { return c.Tenant == tenant }))
	if n := len(w.Routes); n > maxListed {
		p.Addf("Routes", "has %d routes: must have at most %d", n, maxListed)
		return p.Err()
	}
	for i, r := range w.Routes {
		p.Nested(fmt.Sprintf("Routes[%d]", i), r.problems(&w, i))
	}
	if n := len(w.Callers); n < 1 || n > maxListed {
		p.Addf("Callers", "has %d groups: must have from 1 to %d", n, maxListed)
	}
	if n := len(w.Faults); n > maxListed {
		p.Addf("Faults", "has %d faults: must have at most %d", n, maxListed)
	}
	for i, c := range w.Callers {
		p.Nested(fmt.Sprintf("Callers[%d]", i), c.problems(&w))
	}
	for i, f := range w.Faults {
		p.Nested(fmt.Sprintf("Faults[%d]", i), f.problems(&w))
	}
	if err := errors.Join(p.Err(), balancer.PoolOptions{Endpoints: w.Endpoints}.Validate()); err != nil {
		return err
	}
	if n := w.requests(); n > maxRequests {
		p.Addf("Callers", "make about %.0f requests, and the limit is %d: lower Rate, Items or Duration, or shorten Trace", n, maxRequests)
	}
	if n := w.Server.Quota.othersCalls(w.Duration) * float64(max(len(w.Endpoints), 1)); n > maxRequests {
		p.Addf("Server.Quota.OthersShare", "makes about %.0f calls, and the limit is %d: lower it, the quota or Duration", n, maxRequests)
	}
	return p.Err()
}

// requests returns the expected number of requests, with each part of a fan-out as one.
func (w *World) requests() (n float64) {
	for _, c := range w.Callers {
		own := float64(c.Items + c.Burst + len(c.Trace))
		for steady, rate := range w.rates(c) {
			own += rate * steady.length.Seconds()
		}
		n += own * float64(max(c.FanOut, 1))
	}
	return n
}

func (w *World) needsServerLatency() bool {
	return slices.ContainsFunc(w.Routes, func(r Route) bool { return r.Latency == Latency{} }) ||
		slices.ContainsFunc(w.Callers, func(c Callers) bool { return c.call("") })
}

// call reports whether some requests of c are for the named route.
func (c Callers) call(route string) bool {
	if len(c.Trace) == 0 {
		return c.Route == route
	}
	return slices.ContainsFunc(c.Trace, func(a Arrival) bool { return cmp.Or(a.Route, c.Route) == route })
}

func (s Server) problems() error {
	var p check.Problems
	p.Nested("Quota", s.Quota.problems())
	within(&p, "Workers", s.Workers, 0, maxRequests)
	p.AtLeast("MaxInFlight", s.MaxInFlight, 0)
	within(&p, "Thrash", s.Thrash, 0, maxFactor)
	p.Ratio("RefusalCost", s.RefusalCost)
	needs(&p, "SharedCores", s.SharedCores, "Workers", s.Workers > 0)
	needs(&p, "Thrash", s.Thrash != 0, "SharedCores", s.SharedCores)
	needs(&p, "RefusalCost", s.RefusalCost != 0, "MaxInFlight", s.MaxInFlight > 0)
	return p.Err()
}

func (q Quota) problems() error {
	var p check.Problems
	if q == (Quota{}) {
		return nil
	}
	p.Period("Period", q.Period)
	needs(&p, "Period", q.Period != 0, "Requests or Tokens", q.Requests != 0 || q.Tokens != 0)
	p.AtLeast("Requests", q.Requests, 0)
	p.AtLeast("Tokens", q.Tokens, 0)
	if q.Tokens > 0 {
		within(&p, "CallTokens", q.CallTokens, 1, min(q.Tokens, maxCallTokens))
	}
	within(&p, "EstimateFactor", q.EstimateFactor, 0, maxFactor)
	needs(&p, "CallTokens", q.CallTokens != 0, "Tokens", q.Tokens != 0)
	needs(&p, "EstimateFactor", q.EstimateFactor != 0, "Tokens", q.Tokens != 0)
	needs(&p, "HoldsEstimate", q.HoldsEstimate, "Tokens", q.Tokens != 0)
	p.Ratio("OthersShare", q.OthersShare)
	return p.Err()
}

func (l Latency) problems() error {
	var p check.Problems
	p.Period("Mean", l.Mean)
	switch l.Shape {
	case Constant, Exponential:
		needs(&p, "Spread", l.Spread != 0, "a Shape of Uniform or LogNormal", false)
	case Uniform:
		above(&p, "Spread", l.Spread, 1)
	case LogNormal:
		above(&p, "Spread", l.Spread, 3)
	default:
		p.Addf("Shape", "is %q: must be Constant, Uniform, Exponential or LogNormal", l.Shape)
	}
	p.Ratio("SlowShare", l.SlowShare)
	if l.SlowShare > 0 {
		within(&p, "SlowFactor", l.SlowFactor, 1, maxFactor)
	} else {
		needs(&p, "SlowFactor", l.SlowFactor != 0, "SlowShare", false)
	}
	return p.Err()
}

func (r Route) problems(w *World, index int) error {
	var p check.Problems
	if r.Name == "" || w.routeIndex(r.Name) != index {
		p.Addf("Name", "is %q: must be set, and differ from those of the other routes", r.Name)
	}
	if u, err := url.ParseRequestURI(r.Path); r.Path != "" && (err != nil || u.EscapedPath() != r.Path || r.Path[0] != '/') {
		p.Addf("Path", `is %q: must be the path of a URL, such as "/orders"`, r.Path)
	}
	if r.Latency != (Latency{}) {
		p.Nested("Latency", r.Latency.problems())
	}
	if r.Stream != (Latency{}) {
		p.Nested("Stream", r.Stream.problems())
	}
	within(&p, "Workers", r.Workers, 0, maxRequests)
	if r.NoLimit && r.Workers != 0 {
		p.Addf("NoLimit", "is set, and so is Workers: choose one")
	}
	return p.Err()
}

func (c Callers) problems(w *World) error {
	var p check.Problems
	knownRoute(&p, w, c.Route)
	c.span().check(&p, w)
	needs(&p, "At", c.At != 0, "Rate", c.Rate != 0)
	needs(&p, "For", c.For != 0, "Rate", c.Rate != 0)
	within(&p, "FanOut", c.FanOut, 0, maxFanOut)
	if c.FanOut > 1 && slices.ContainsFunc(w.Routes, func(r Route) bool { return r.Stream.Mean > 0 && c.call(r.Name) }) {
		p.Addf("FanOut", "is set, and so is the route's Stream: a request has one response to follow")
	}
	switch pool := c.Workers != 0 || c.Items != 0; {
	case len(c.Trace) > 0 && (pool || c.Rate != 0):
		p.Addf("Trace", "is set, and so is Rate, Workers or Items: make two groups")
	case len(c.Trace) > 0:
		checkTrace(&p, w, c.Trace)
	case pool && c.Rate != 0:
		p.Addf("Rate", "is set, and so is Workers or Items: make two groups")
	case pool:
		within(&p, "Workers", c.Workers, 1, maxClients)
		within(&p, "Items", c.Items, 1, maxRequests)
	default:
		above(&p, "Rate", c.Rate, 1e9)
	}
	within(&p, "Burst", c.Burst, 0, maxRequests)
	needs(&p, "Burst", c.Burst != 0, "Rate", c.Rate != 0)
	needs(&p, "Even", c.Even, "Rate", c.Rate != 0)
	p.Delay("Deadline", c.Deadline)
	p.Delay("CancelAfter", c.CancelAfter)
	within(&p, "Priority", int(c.Priority), int(priority.Sheddable), int(priority.Critical))
	return p.Err()
}

// checkTrace reports only the first bad arrival, since there may be millions.
func checkTrace(p *check.Problems, w *World, trace []Arrival) {
	var last time.Duration
	for i, a := range trace {
		var own check.Problems
		if a.At < last || a.At >= w.Duration {
			own.Addf("At", "is %v: must be at least %v and below the world's Duration, %v", a.At, last, w.Duration)
		}
		own.Delay("Duration", a.Duration)
		knownRoute(&own, w, a.Route)
		if err := own.Err(); err != nil {
			p.Nested(fmt.Sprintf("Trace[%d]", i), err)
			return
		}
		last = a.At
	}
}

func (f Fault) problems(w *World) error {
	var p check.Problems
	knownRoute(&p, w, f.Route)
	f.span().check(&p, w)
	p.Ratio("Share", f.Share)
	needs(&p, "Sticky", f.Sticky, "Share", f.Share > 0)
	switch f.Kind {
	case Slow, Surge, Resize:
		above(&p, "Factor", f.Factor, maxFactor)
	case Fail, FailAtOnce, Refuse, Hang, Freeze:
		needs(&p, "Factor", f.Factor != 0, "a Kind of Slow, Surge or Resize", false)
	default:
		p.Addf("Kind", "is %q: must be Fail, FailAtOnce, Refuse, Hang, Slow, Freeze, Surge or Resize", f.Kind)
	}
	needs(&p, "Share", f.Share != 0, "a Kind that hits calls", f.Kind != Freeze && f.Kind != Surge && f.Kind != Resize)
	needs(&p, "Kind", f.Kind == Resize, "the Workers of the server or the route", f.Route == "" && w.Server.Workers > 0 ||
		slices.ContainsFunc(w.Routes, func(r Route) bool { return r.Workers > 0 && f.onRoute(r.Name) }))
	needs(&p, "Route", f.Route != "" && f.Kind == Freeze, "the route's own Workers, or NoLimit", w.route(f.Route).pool() != "")
	surges := func(c Callers) bool { return c.Rate > 0 && f.onRoute(c.Route) }
	needs(&p, "Kind", f.Kind == Surge, "callers with a Rate", slices.ContainsFunc(w.Callers, surges))
	needs(&p, "Endpoint", f.Endpoint != "", "a Kind other than Surge, and an endpoint of that Name",
		f.Kind != Surge && slices.ContainsFunc(w.Endpoints, func(e balancer.Endpoint) bool { return e.Name == f.Endpoint }))
	needs(&p, "Callers", f.Callers != "", "a Kind of Surge, and a group of that Name with a Rate",
		f.Kind == Surge && slices.ContainsFunc(w.Callers, func(c Callers) bool { return c.Name == f.Callers && surges(c) }))
	return p.Err()
}

func (s span) check(p *check.Problems, w *World) {
	if s.at < 0 || s.at > 0 && s.at >= w.Duration {
		p.Addf("At", "is %v: must be at least 0 and below the world's Duration, %v", s.at, w.Duration)
	}
	p.Delay("For", s.length)
}

func knownRoute(p *check.Problems, w *World, name string) {
	if name != "" && w.routeIndex(name) < 0 {
		p.Addf("Route", "is %q: must be the Name of one of the world's Routes", name)
	}
}

func within[N int | float64](p *check.Problems, field string, n, least, most N) {
	if ok := n >= least && n <= most; !ok { // Written this way round, it refuses NaN too.
		p.Addf(field, "is %v: must be from %v to %v", n, least, most)
	}
}

func above(p *check.Problems, field string, x, most float64) {
	if !(x > 0 && x <= most) {
		p.Addf(field, "is %v: must be above 0 and at most %v", x, most)
	}
}

// needs reports a field that is set but has no effect without thing.
func needs(p *check.Problems, field string, set bool, thing string, present bool) {
	if set && !present {
		p.Addf(field, "has no effect without %s", thing)
	}
}
