package simulate

import (
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/priority"
)

// Each of these servers can do serverCapacity calls a second, and its fault starts at eventAt.
const (
	serverCapacity = 500
	eventAt        = 10 * second
	// An overload is measured from this long after it begins, since a passing one looks alike at first.
	settling = 15 * second
)

// load returns callers who ask for a multiple of the capacity, and hang up after a second.
func load(times float64) Callers { return Callers{Rate: times * serverCapacity, CancelAfter: second} }

func surge(factor float64) Fault { return Fault{Kind: Surge, At: eventAt, Factor: factor} }

// serverWorld returns a server at half its capacity, with the given changes.
func serverWorld(name string, change func(*World)) World {
	w := World{
		Name: "server-" + name, Duration: 35 * second, MeasureFrom: eventAt + 5*second, Callers: []Callers{load(0.5)}, Inbound: true,
		Server: Server{Workers: 20, Latency: Latency{Mean: 40 * ms, Shape: LogNormal, Spread: 0.5}, IgnoresContext: true},
	}
	change(&w)
	return w
}

// overloadedServers get more requests than they can serve.
func overloadedServers() []World {
	overloaded := func(name string, change func(*World)) World {
		return serverWorld(name, func(w *World) {
			w.Duration, w.MeasureFrom = 45*second, eventAt+settling
			change(w)
		})
	}
	return []World{
		overloaded("surge", func(w *World) { w.Faults = []Fault{surge(6)} }),
		overloaded("flood", func(w *World) { w.Faults = []Fault{surge(20)} }),
		overloaded("cold", func(w *World) { w.Callers, w.Duration, w.MeasureFrom = []Callers{load(3)}, 35*second, settling }),
		overloaded("thrash", func(w *World) { w.Server.SharedCores, w.Server.Thrash, w.Faults = true, 0.05, []Fault{surge(6)} }),
		overloaded("long", func(w *World) {
			w.Duration, w.MeasureFrom, w.Faults = eventAt+5*time.Minute, eventAt+4*time.Minute, []Fault{surge(3)}
		}),
		overloaded("shrink", func(w *World) {
			w.Callers, w.Faults = []Callers{load(0.8)}, []Fault{{Kind: Resize, At: eventAt, Factor: 0.25}}
		}),
		overloaded("grow", func(w *World) {
			w.Faults = []Fault{surge(6), {Kind: Resize, At: 20 * second, Factor: 2}}
		}),
		overloaded("priority", func(w *World) {
			w.Callers, w.Faults = nil, []Fault{surge(6)}
			for i, level := range []priority.Level{priority.Critical, priority.Normal, priority.Sheddable} {
				c := load([]float64{0.3, 0.4, 2.3}[i] / 6)
				c.Name, c.Priority = level.String(), level
				w.Callers = append(w.Callers, c)
			}
		}),
		overloaded("tenants", func(w *World) {
			w.Callers, w.Faults = slices.Repeat([]Callers{load(0.05)}, 10), []Fault{surge(51)}
			for i := range w.Callers {
				w.Callers[i].Name, w.Callers[i].Tenant = "quiet", strconv.Itoa(i)
			}
			w.Callers[0].Name, w.Faults[0].Callers = "noisy", "noisy"
		}),
	}
}

// healthyServers can serve every request, but may look as if they could not.
func healthyServers() []World {
	return []World{
		serverWorld("uneven", func(w *World) {
			w.Server.Latency, w.Faults = Latency{Mean: 10 * ms, SlowShare: 0.05, SlowFactor: 61}, []Fault{surge(1.2)}
		}),
		serverWorld("slower", func(w *World) {
			w.Server.Workers, w.Faults = 0, []Fault{{Kind: Slow, At: eventAt, Factor: 5}}
		}),
		serverWorld("streams", func(w *World) {
			w.Duration, w.AttemptTimeout, w.Server.Workers, w.Callers[0].CancelAfter = time.Minute, 10*time.Minute, 0, 0
			w.Faults = []Fault{{Kind: Slow, At: eventAt, Share: 0.1, Factor: 500}}
		}),
		serverWorld("step", func(w *World) { w.Callers, w.Faults = []Callers{load(0.08)}, []Fault{surge(10)} }),
		serverWorld("bursts", func(w *World) {
			w.Callers = []Callers{load(0.6)}
			w.Callers[0].Burst, w.Callers[0].Even = 80, true
		}),
	}
}
