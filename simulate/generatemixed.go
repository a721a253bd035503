package simulate

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// GenerateMixed draws from a seed a world of two minutes whose calls are not alike. It has:
//
//   - one to four routes, each with 1 to 50 calls a second of 2 milliseconds to 3 seconds, and its own
//     spread and callers' patience. Some are long polls or streams, or have a heavy tail or a fan-out;
//   - no limit of capacity, a pool for each route, one queue, or shared cores, at 30 to 90% of capacity;
//   - in a quarter of worlds, one path for all routes, so that nothing tells them apart;
//   - a route that surges, starts, slows, hangs or fails for 40 seconds, or a freeze of all.
//
// Half of the worlds are Inbound. The others may have an attempt timeout, and a fleet, a chain or a
// pool of endpoints.
//
// A later release may draw other worlds from the same seeds.
func GenerateMixed(seed uint64) World {
	w := World{Name: "generated mixed service", Seed: seed, Duration: 2 * time.Minute}
	d := dice{w.rand(drawWorld, 2, 0)}
	onePath := d.chance(0.25)
	for i, name := range []string{"orders", "search", "reports", "events"}[:1+d.IntN(4)] {
		r, c := d.route(name, i > 0)
		if onePath {
			r.Path = "/api"
		}
		w.Routes, w.Callers = append(w.Routes, r), append(w.Callers, c)
	}
	d.provision(&w)
	d.mixedEvent(&w)
	if d.chance(0.5) {
		w.Inbound, w.AttemptTimeout, w.Server.IgnoresContext = true, noTimeout, d.chance(0.6)
		return w
	}
	if d.chance(0.3) {
		slowest := slices.MaxFunc(w.Routes, func(a, b Route) int { return cmp.Compare(a.Latency.Mean, b.Latency.Mean) }).Latency.Mean
		w.AttemptTimeout = min(d.duration(3*slowest, 20*slowest), 10*second)
	}
	d.copies(&w)
	if d.chance(0.2) {
		d.split(&w)
	}
	return w
}

// route draws a route and its callers. Only one that may be long is a poll or a stream.
func (d dice) route(name string, mayBeLong bool) (Route, Callers) {
	mean := d.duration(2*ms, 3*second)
	r := Route{Name: name, Latency: Latency{Mean: mean, Shape: LogNormal, Spread: d.between(0.1, 1)}}
	c := Callers{Route: name, Rate: d.between(1, 50)}
	patience := min(max(d.duration(4*mean, 100*mean), 200*ms), time.Minute)
	switch kind := d.IntN(10); {
	case kind == 0:
		r.Latency.Spread = d.between(1, 1.6)
	case kind == 1:
		r.Latency = d.slowFew(mean)
	case kind == 2:
		c.FanOut = int(d.between(2, 10))
		c.Rate /= float64(c.FanOut)
	case kind == 3 && mayBeLong: // Some callers of a long poll leave before it ends.
		r.Latency, r.NoLimit = Latency{Mean: d.duration(second, 4*second), Shape: Uniform, Spread: 1}, true
		patience = d.duration(r.Latency.Mean, 10*r.Latency.Mean)
	case kind == 4 && mayBeLong:
		r.Stream = Latency{Mean: d.duration(second, time.Minute), Shape: Exponential}
		patience = max(patience, d.duration(r.Stream.Mean/2, 10*r.Stream.Mean))
	}
	switch d.IntN(5) {
	case 0, 1:
		c.CancelAfter = patience
	case 2, 3:
		c.Deadline = patience
	default:
		c.CancelAfter = max(patience, time.Minute)
	}
	return r, c
}

// provision draws the capacity of a mixed service.
func (d dice) provision(w *World) {
	workers := func(busy float64) int { return max(int(math.Ceil(busy/d.between(0.3, 0.9))), 2) }
	kind, all := d.IntN(4), 0.0
	for i := range w.Routes {
		r, c := &w.Routes[i], w.Callers[i]
		if r.NoLimit {
			continue
		}
		busy := c.Rate * float64(max(c.FanOut, 1)) * r.Latency.average()
		all += busy
		if kind == 1 {
			r.Workers = workers(busy)
		}
	}
	if kind >= 2 {
		w.Server.Workers = workers(all)
	}
	if kind == 3 {
		w.Server.SharedCores, w.Server.Thrash = true, d.between(0.005, 0.1)
	}
}

// mixedEvent draws what happens to a mixed service.
func (d dice) mixedEvent(w *World) {
	c := &w.Callers[d.IntN(len(w.Callers))]
	f := Fault{At: d.duration(30*second, 50*second), For: 40 * second, Route: c.Route}
	switch kind := d.IntN(6); {
	case kind == 0 && len(w.Callers) > 1:
		c.At, c.For, c.Rate = f.At, f.For, c.Rate*d.between(1, 4)
		return
	case kind <= 1:
		f.Kind, f.Factor = Surge, d.between(2, 10)
	case kind == 2:
		f.Kind, f.Factor = Slow, d.between(2, 10)
	case kind == 3:
		f.Kind = Hang
	case kind == 4:
		f.Kind = []FaultKind{Fail, FailAtOnce, Refuse}[d.IntN(3)]
	default:
		f.Kind, f.For, f.Route = Freeze, d.duration(second, 15*second), ""
	}
	w.Faults = []Fault{f}
}
