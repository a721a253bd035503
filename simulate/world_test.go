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
	for want, change := range map[string]func(*World){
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
