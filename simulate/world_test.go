package simulate

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInvalidWorldIsRefusedByField(t *testing.T) {
	fault := func(f Fault) func(*World) { return func(w *World) { w.Faults = []Fault{f} } }
	route := func(r ...Route) func(*World) { return func(w *World) { w.Routes = r } }
	trace := func(a ...Arrival) func(*World) { return func(w *World) { w.Callers[0] = Callers{Trace: a} } }
	for want, change := range map[string]func(*World){
		"Callers[0].FanOut is set, and so is the route's Stream": func(w *World) {
			*w = twoRoutes()
			w.Callers[0].FanOut, w.Routes[0].Stream.Mean = 2, second
		},
		"Routes has 101 routes":                                         route(make([]Route, 101)...),
		`Routes[0].Name is ""`:                                          route(Route{}),
		`Routes[1].Name is "a"`:                                         route(Route{Name: "a"}, Route{Name: "a"}),
		`Routes[0].Path is "orders"`:                                    route(Route{Name: "a", Path: "orders"}),
		`Routes[0].Path is "/a?b"`:                                      route(Route{Name: "a", Path: "/a?b"}),
		"Routes[0].Latency.Mean is -1ns":                                route(Route{Name: "a", Latency: Latency{Mean: -1}}),
		"Routes[0].Stream.Mean is 0s":                                   route(Route{Name: "a", Stream: Latency{Shape: Exponential}}),
		"Routes[0].Workers is -1":                                       route(Route{Name: "a", Workers: -1}),
		"Routes[0].NoLimit is set, and so is Workers":                   route(Route{Name: "a", Workers: 1, NoLimit: true}),
		"Server.Latency.Mean is 0s: must":                               func(w *World) { w.Server, w.Routes, w.Callers[0].Route = Server{}, []Route{{Name: "a"}}, "a" },
		"Server.Quota.Tenant has no effect":                             func(w *World) { w.Server.Quota = Quota{Requests: 1, Period: second, Tenant: "x"} },
		`Callers[0].Route is "typo"`:                                    func(w *World) { w.Callers[0].Route = "typo" },
		"Callers[0].At is 10s":                                          func(w *World) { w.Callers[0].At = w.Duration },
		"Callers[0].For is -1ns":                                        func(w *World) { w.Callers[0].For = -1 },
		"Callers[0].For has no effect":                                  func(w *World) { w.Callers[0] = Callers{Workers: 1, Items: 1, For: second} },
		"Callers[0].FanOut is 101":                                      func(w *World) { w.Callers[0].FanOut = 101 },
		"Callers make about 3000000 requests":                           func(w *World) { w.Callers[0].FanOut, w.Callers[0].Rate = 100, 3000 },
		"Callers[0].Trace is set, and so is Rate":                       func(w *World) { w.Callers[0].Trace = make([]Arrival, 1) },
		"Callers[0].Trace[1].At is 1s: must be at least 2s":             trace(Arrival{At: 2 * second}, Arrival{At: second}),
		"Callers[0].Trace[0].At is 10s":                                 trace(Arrival{At: 10 * second}),
		"Callers[0].Trace[0].Duration is -1ns":                          trace(Arrival{Duration: -1}),
		`Callers[0].Trace[0].Route is "typo"`:                           trace(Arrival{Route: "typo"}),
		`Faults[0].Route is "typo"`:                                     fault(Fault{Kind: Fail, Route: "typo"}),
		"Faults[0].Route has no effect without the route's own Workers": func(w *World) { *w = twoRoutes(Fault{Kind: Freeze, Route: "a"}) },
		"without the Workers of the server or the route": func(w *World) {
			*w = twoRoutes(Fault{Kind: Resize, Factor: 2, Route: "a"})
			w.Server.Workers = 5
		},
		"Faults[0].Callers has no effect": func(w *World) {
			*w = twoRoutes(Fault{Kind: Surge, Factor: 2, Route: "a", Callers: "of b"})
			w.Callers[1].Name = "of b"
		},
		"Duration is 0s":                      func(w *World) { w.Duration = 0 },
		"MeasureFrom is 1m0s":                 func(w *World) { w.MeasureFrom = time.Minute },
		"MeasureFrom is set, and so is Items": func(w *World) { w.MeasureFrom, w.Callers[0] = second, Callers{Workers: 1, Items: 1} },
		"without callers with a Rate": func(w *World) {
			w.Callers[0], w.Faults = Callers{Workers: 1, Items: 1}, []Fault{{Kind: Surge, Factor: 2}}
		},
		"AttemptTimeout is -1ns":              func(w *World) { w.AttemptTimeout = -1 },
		"Clients is 200000":                   func(w *World) { w.Clients = 200_000 },
		"Layers is 11":                        func(w *World) { w.Layers = 11 },
		"Server.Latency.Mean is 0s":           func(w *World) { w.Server.Latency.Mean = 0 },
		`Server.Latency.Shape is "normal"`:    func(w *World) { w.Server.Latency.Shape = "normal" },
		"Server.Latency.Spread is 0":          func(w *World) { w.Server.Latency.Shape = LogNormal },
		"Server.Latency.SlowFactor is 0":      func(w *World) { w.Server.Latency.SlowShare = 0.1 },
		"Server.Thrash has no effect":         func(w *World) { w.Server.Thrash = 0.1 },
		"Server.RefusalCost has no effect":    func(w *World) { w.Server.RefusalCost = 0.1 },
		"Callers has 0 groups":                func(w *World) { w.Callers = nil },
		"Callers[0].Rate is NaN":              func(w *World) { w.Callers[0].Rate = math.NaN() },
		"Callers[0].Rate is set":              func(w *World) { w.Callers[0].Workers = 3 },
		"Callers[0].Items is 0":               func(w *World) { w.Callers[0] = Callers{Workers: 3} },
		"Callers make about 8640000 requests": func(w *World) { w.Duration = 24 * time.Hour },
		"Callers make about 5000000 requests": fault(Fault{Kind: Surge, Factor: 5000}),
		"Faults has 101 faults":               func(w *World) { w.Faults = make([]Fault, 101) },
		`Faults[0].Kind is ""`:                fault(Fault{}),
		"Faults[0].At is 1m0s":                fault(Fault{Kind: Fail, At: time.Minute}),
		"Faults[0].Share is 5":                fault(Fault{Kind: Fail, Share: 5}),
		"Faults[0].Factor is 0":               fault(Fault{Kind: Slow}),
		"Faults[0].Sticky has no effect":      fault(Fault{Kind: Fail, Sticky: true}),
		"Faults[0].Kind has no effect":        fault(Fault{Kind: Resize, Factor: 2}),
	} {
		w := steady()
		change(&w)
		_, err := measure(t, w, "", Bare)
		assert.ErrorContains(t, err, want)
	}
}

func TestScaledScenariosKeepTheirLoad(t *testing.T) {
	for _, w := range scenarios() {
		before := w.String()
		scaled := w.Scaled(4*w.Rate(), w.firstLatency()/2)
		require.NoError(t, scaled.Validate(), w.Name)
		assert.InEpsilon(t, 4*w.Rate(), scaled.Rate(), 0.001, w.Name)
		assert.InDelta(t, w.Rate()/w.Server.Capacity(), scaled.Rate()/scaled.Server.Capacity(), 0.001, w.Name)
		assert.Equal(t, []time.Duration{w.Duration / 2, w.AttemptTimeout / 2}, []time.Duration{scaled.Duration, scaled.AttemptTimeout}, w.Name)
		tiny := w.Scaled(1, ms)
		assert.InDelta(t, w.Rate()/w.Server.Capacity(), tiny.Rate()/tiny.Server.Capacity(), 0.001, w.Name)
		assert.Equal(t, before, w.String(), "the original changed")
	}
}

func TestScalingToNonsenseGivesAnInvalidWorld(t *testing.T) {
	for _, w := range scenarios() {
		for _, rate := range []float64{0, -1, math.NaN(), math.Inf(1)} {
			require.Error(t, w.Scaled(rate, ms).Validate(), "%s at %v", w.Name, rate)
		}
		require.Error(t, w.Scaled(100, 0).Validate(), w.Name)
	}
}

func TestUnknownScenarioListsTheNames(t *testing.T) {
	_, err := Scenario("Outage")
	assert.ErrorContains(t, err, `no scenario is named "Outage": choose from outage, noise,`)
}

func TestStringGivesTheSettings(t *testing.T) {
	assert.Equal(t, `{Duration: 10s, Server: {Latency: {Mean: 10ms}}, Callers: {{Rate: 100, Even: true}}, Faults: {{Kind: "hang", Share: 0.25}}}`,
		steady(Fault{Kind: Hang, Share: 0.25}).String())
}
