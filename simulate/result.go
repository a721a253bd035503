package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Report is a client's result beside that of a bare call.
type Report struct {
	Result
	Bare Result
}

// These are the smallest losses that count as harm, of a world and of one route. Smaller ones may be chance.
const (
	HarmMargin      = 0.02
	RouteHarmMargin = 0.05
)

const (
	// healthyShare is what a bare call serves of a route or a server that is healthy.
	healthyShare = 0.99
	// fewestJudged is the requests that a route needs, so that one or two failures are never harm.
	fewestJudged = 100
)

// Gain returns the share of the requests that the client served, less the bare call's.
func (r Report) Gain() float64 { return r.ServedShare() - r.Bare.ServedShare() }

// ExtraLoad returns the calls that the client made beyond the bare call's, as a share of those. It is
// negative if the client made fewer.
func (r Report) ExtraLoad() float64 {
	return float64(r.Calls-r.Bare.Calls) / float64(max(r.Bare.Calls, 1))
}

// RouteLoss returns the healthy route of which the client lost the largest share, against the bare call.
// A route counts if it has a path of its own and 100 requests, of which the bare call serves 99%.
// The name is empty if no such route lost any.
func (r Report) RouteLoss() (route string, loss float64) {
	for _, each := range r.World.Routes {
		f := Filter{From: r.World.MeasureFrom, Route: each.Name}
		bare := r.Bare.Select(f)
		if r.World.sharesPath(each) || bare.Requests < fewestJudged || bare.ServedShare() < healthyShare {
			continue
		}
		if lost := float64(bare.Served-r.Select(f).Served) / float64(bare.Requests); lost > loss {
			route, loss = each.Name, lost
		}
	}
	return route, loss
}

// Harmed reports whether the client served two points fewer of the requests than the bare call,
// or has a [Report.RouteLoss] of five.
func (r Report) Harmed() bool {
	_, loss := r.RouteLoss()
	return r.Gain() <= -HarmMargin || loss >= RouteHarmMargin
}

// String returns the two results as a Markdown table, then a table by route if the world has
// routes, and then the gain and the extra load.
func (r Report) String() string {
	text := table(r.Result, r.Bare)
	if len(r.World.Routes) > 0 {
		text += "\n" + r.routeTable()
	}
	return text + fmt.Sprintf("\nGain: %+.1f points. Extra load: %+.1f%%.\n", 100*r.Gain(), 100*r.ExtraLoad())
}

// SVG returns the two results as a [Chart].
func (r Report) SVG() string { return Chart(r.Result, r.Bare) }

// Result is how one client fared in a world.
type Result struct {
	// Name labels the client in tables and charts.
	Name  string
	World World
	// Figures are those from the world's MeasureFrom on.
	Figures
	// Recovery is the time from the end of the last fault, or its start if it never ends, until every later second
	// serves nine tenths of the usual share. The usual share is that before the first fault with an At above 0.
	Recovery time.Duration
	// Recovered is false if that had not happened by the end of the world.
	Recovered bool
	// QuotaUsed is the share of the server's [Quota], less what other clients took, that went to successful calls
	// within Duration. Of two quotas the tighter counts.
	QuotaUsed float64

	requests []request
	calls    []call
}

// Figures sum up some of the requests of a run.
type Figures struct {
	// Requests is the number that began, Served those that succeeded before their caller
	// left, and Rejected those that ended on a local rejection.
	Requests, Served, Rejected int
	// Calls is the number that reached the server, and OverQuota those that its [Quota] refused.
	Calls, OverQuota int
	// Goodput is the requests served in a second, counted when they end.
	Goodput float64
	// P50, P99 and P999 are percentiles of the latency of the requests that were served.
	P50, P99, P999 time.Duration
}

// ServedShare returns the share of the requests that were served. It is 0 if there were
// none, so that a check of the wrong [Filter] fails.
func (f Figures) ServedShare() float64 { return float64(f.Served) / float64(max(f.Requests, 1)) }

// CallsPerRequest returns the load that the client put on the server.
func (f Figures) CallsPerRequest() float64 { return float64(f.Calls) / float64(max(f.Requests, 1)) }

// Filter picks some of a run. The zero Filter picks all of it.
type Filter struct {
	// From and To pick the requests and the calls that began in that time. A To of 0 is
	// the end of the run.
	From, To time.Duration
	// Callers, unless empty, picks the groups of that name.
	Callers string
	// Route, unless empty, picks the requests of the route of that name.
	Route string
	// Spared leaves out the requests that a Sticky [Fault] hit.
	Spared bool
	// Endpoint, unless empty, picks the calls to the endpoint of that name. It leaves the requests as they are.
	Endpoint string
}

func newResult(name string, w World, requests []request, calls []call) Result {
	r := Result{Name: name, World: w, requests: requests, calls: calls}
	r.Figures = r.Select(Filter{From: w.MeasureFrom})
	r.Recovery, r.Recovered = r.recovery()
	return r
}

// Select returns the figures for part of the run.
func (r Result) Select(f Filter) (sum Figures) {
	picked := func(q *request) bool {
		return (f.Callers == "" || r.World.Callers[q.group].Name == f.Callers) && (!f.Spared || !q.stuck) &&
			(f.Route == "" || q.route >= 0 && r.World.Routes[q.route].Name == f.Route)
	}
	to, goodTo := cmp.Or(f.To, never), cmp.Or(f.To, r.busyUntil())
	var latencies []time.Duration
	for i := range r.requests {
		q := &r.requests[i]
		if !picked(q) {
			continue
		}
		if q.served && q.ended >= f.From && q.ended < goodTo {
			sum.Goodput++
		}
		if q.began < f.From || q.began >= to {
			continue
		}
		sum.Requests++
		if q.served {
			latencies = append(latencies, q.ended-q.began)
		} else if q.rejected {
			sum.Rejected++
		}
	}
	for _, c := range r.calls {
		if c.at >= f.From && c.at < to && (f.Endpoint == "" || c.endpoint == f.Endpoint) && picked(&r.requests[c.request]) {
			sum.Calls++
			if c.overQuota {
				sum.OverQuota++
			}
		}
	}
	sum.Goodput /= max(goodTo-f.From, 1).Seconds()
	sum.Served = len(latencies)
	if sum.Served > 0 {
		slices.Sort(latencies)
		sum.P50, sum.P99, sum.P999 = latencies[sum.Served/2], latencies[sum.Served*99/100], latencies[sum.Served*999/1000]
	}
	return sum
}

// busyUntil returns when requests stopped coming: at Duration, or when the workers were done.
func (r *Result) busyUntil() (end time.Duration) {
	for i := range r.requests {
		if q := &r.requests[i]; r.World.Callers[q.group].Workers > 0 {
			end = max(end, q.ended+1)
		} else {
			end = max(end, r.World.Duration)
		}
	}
	return cmp.Or(end, r.World.Duration)
}

// recovery judges spans of a second or 50 requests, whichever is longer, so that a stray failure is ignored.
func (r *Result) recovery() (time.Duration, bool) {
	if len(r.World.Faults) == 0 {
		return 0, true
	}
	first, last := never, time.Duration(0)
	for _, f := range r.World.Faults {
		last = max(last, f.At+f.For)
		if f.At > 0 {
			first = min(first, f.At)
		}
	}
	enough := 0.9
	if before := r.Select(Filter{To: first}); first != never && before.Requests > 0 {
		enough *= before.ServedShare()
	}
	after := slices.DeleteFunc(slices.Clone(r.requests), func(q request) bool { return q.began < last })
	if len(after) == 0 { // No request came after the faults, so judge those that came during them.
		during := r.Select(Filter{From: slices.MinFunc(r.World.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) }).At})
		return 0, during.Requests == 0 || during.ServedShare() >= enough
	}
	slices.SortFunc(after, func(a, b request) int { return cmp.Compare(b.began, a.began) })

	// Going back from the end, the span is after[newest : i+1].
	newest, served := 0, 0
	for i, q := range after {
		if q.served {
			served++
		}
		for ; i-newest >= 49 && after[newest].began-q.began >= time.Second || newest == 0 && i == len(after)-1; newest++ {
			if float64(served) < enough*float64(i+1-newest) {
				// The span's latest failure is where the trouble ends.
				latest := after[newest+slices.IndexFunc(after[newest:], func(q request) bool { return !q.served })]
				return latest.began - last, newest > 0
			}
			if after[newest].served {
				served--
			}
		}
	}
	return 0, true
}
