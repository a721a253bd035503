package simulate

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Scenario returns the named world, or an error that lists the names. Fit it to your service with
// [World.Scaled]. In a "server-" world, the client stands for the middleware and a call for the handler.
func Scenario(name string) (World, error) {
	var names []string
	for _, w := range scenarios() {
		if w.Name == name {
			return w, nil
		}
		names = append(names, w.Name)
	}
	return World{}, fmt.Errorf("simulate: no scenario is named %q: choose from %s", name, strings.Join(names, ", "))
}

func scenarios() []World {
	return slices.Concat(failureScenarios(), harmScenarios(), overloadScenarios(), endpointScenarios(), quotaScenarios(),
		overloadedServers(), healthyServers(), longCallScenarios(), neighbourScenarios(), unevenScenarios())
}

const (
	ms     = time.Millisecond
	second = time.Second
)

func calls(mean time.Duration) Server { return Server{Latency: Latency{Mean: mean}} }

func pool(workers int, mean time.Duration) Server {
	return Server{Workers: workers, Latency: Latency{Mean: mean}}
}

func atRandom(rate float64) []Callers { return []Callers{{Rate: rate}} }

// failureScenarios are the failures that a client should hide, or not make worse.
func failureScenarios() []World {
	even := func() []Callers { return []Callers{{Rate: 1000, Even: true}} }
	return []World{
		{
			Name: "outage", Duration: 25 * second, AttemptTimeout: 500 * ms, Server: calls(10 * ms), Callers: even(),
			Faults: []Fault{{Kind: Fail, At: 10 * second, For: 10 * second}},
		},
		{
			Name: "noise", Duration: 20 * second, AttemptTimeout: 500 * ms, Server: calls(10 * ms), Callers: even(),
			Faults: []Fault{{Kind: Fail, Share: 0.05}},
		},
		{
			Name: "blip", Duration: 8200 * ms, AttemptTimeout: 500 * ms, Server: calls(10 * ms), Callers: even(),
			Faults: []Fault{{Kind: Fail, At: 5 * second, For: 200 * ms}},
		},
		{
			Name: "stall", Duration: 65 * second, AttemptTimeout: 500 * ms, Server: pool(100, 80*ms), Callers: even(),
			Faults: []Fault{{Kind: Freeze, At: 30 * second, For: 5 * second}},
		},
		{
			Name: "overload", Duration: 40 * second, MeasureFrom: settling, AttemptTimeout: 500 * ms,
			Server: pool(40, 80*ms), Callers: atRandom(1000),
		},
		{
			Name: "dead-shard", Duration: 30 * second, AttemptTimeout: 500 * ms, Server: calls(10 * ms), Callers: atRandom(500),
			Faults: []Fault{{Kind: Fail, Share: 0.5, Sticky: true}},
		},
	}
}

// harmScenarios are those in which a client can easily do worse than a bare call.
func harmScenarios() []World {
	return []World{
		{
			Name: "slower-after-hang", Duration: 42 * second, MeasureFrom: 22 * second, AttemptTimeout: 500 * ms,
			Server: calls(60 * ms), Callers: atRandom(100),
			Faults: []Fault{{Kind: Hang, At: 10 * second, For: 2 * second}, {Kind: Slow, At: 12 * second, Factor: 5}},
		},
		{
			Name: "batch", Duration: 25 * second, AttemptTimeout: 500 * ms, Server: calls(20 * ms),
			Callers: []Callers{{Workers: 32, Items: 20_000}},
			Faults:  []Fault{{Kind: Freeze, At: 2 * second, For: 600 * ms}},
		},
		{
			Name: "hanging-route", Duration: 30 * second, AttemptTimeout: 500 * ms, Server: calls(10 * ms), Callers: atRandom(500),
			Faults: []Fault{{Kind: Hang, Share: 0.8, Sticky: true}},
		},
		{
			Name: "impatient-callers", Duration: 60 * second, Server: calls(second),
			Callers: []Callers{{Name: "impatient", Rate: 50, Deadline: 500 * ms}, {Name: "patient", Rate: 2}},
		},
		{
			Name: "black-hole", Duration: 60 * second, Server: calls(10 * ms), Callers: atRandom(200),
			Faults: []Fault{{Kind: Hang, At: 10 * second, For: 32 * second}},
		},
		{Name: "slow-from-the-start", Duration: 40 * second, Server: calls(6 * second), Callers: atRandom(300)},
		{
			Name: "fleet-outage", Duration: 30 * second, Server: calls(10 * ms), Callers: atRandom(1000), Clients: 1000,
			Faults: []Fault{{Kind: Fail, At: 10 * second, For: 10 * second}},
		},
		{
			Name: "fleet-freeze", Duration: 60 * second, AttemptTimeout: 500 * ms, Server: pool(100, 80*ms),
			Callers: atRandom(1000), Clients: 1000,
			Faults: []Fault{{Kind: Freeze, At: 10 * second, For: 5 * second}},
		},
	}
}

// overloadScenarios have 20 workers, half loaded for 10 seconds and then overloaded.
func overloadScenarios() []World {
	overload := func(name string, times float64, change func(*World)) World {
		w := World{
			Name: name, Duration: 50 * second, MeasureFrom: 10*second + settling, Server: pool(20, 80*ms), Callers: atRandom(125),
			Faults: []Fault{{Kind: Surge, At: 10 * second, Factor: 2 * times}},
		}
		change(&w)
		return w
	}
	return []World{
		overload("surge", 2, func(*World) {}),
		overload("flood", 10, func(*World) {}),
		overload("surge-cancelled", 2, func(w *World) { w.Callers[0].CancelAfter = second }),
		overload("flood-bounded-queue", 10, func(w *World) { w.Server.MaxInFlight, w.AttemptTimeout = 520, 500*ms }),
		overload("surge-thrashing", 2, func(w *World) { w.Server.SharedCores, w.Server.Thrash = true, 0.2 }),
		overload("flood-costly-refusals", 10, func(w *World) { w.Server.MaxInFlight, w.Server.RefusalCost = 40, 0.1 }),
	}
}
