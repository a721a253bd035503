package simulate

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// burstOf sends n requests to the server at one instant.
func burstOf(n int, s Server, faults ...Fault) World {
	return World{Duration: second, Server: s, Callers: []Callers{{Rate: float64(n), Even: true, Burst: n}}, Faults: faults}
}

func TestServerModels(t *testing.T) {
	tenth := Latency{Mean: 100 * ms}
	for name, c := range map[string]struct {
		world    World
		served   int
		p50, p99 time.Duration
	}{
		"no limit":      {burstOf(8, Server{Latency: tenth}), 8, 100 * ms, 100 * ms},
		"queue":         {burstOf(8, Server{Latency: tenth, Workers: 2}), 8, 300 * ms, 400 * ms},
		"bounded queue": {burstOf(8, Server{Latency: tenth, Workers: 2, MaxInFlight: 3}), 3, 100 * ms, 200 * ms},
		"shared cores":  {burstOf(8, Server{Latency: tenth, Workers: 2, SharedCores: true}), 8, 400 * ms, 400 * ms},
		"thrashing":     {burstOf(8, Server{Latency: tenth, Workers: 2, SharedCores: true, Thrash: 0.5}), 8, second, second},
		"frozen":        {burstOf(8, Server{Latency: tenth}, Fault{Kind: Freeze, At: 50 * ms, For: second}), 8, 1100 * ms, 1100 * ms},
		"grown":         {burstOf(8, Server{Latency: tenth, Workers: 2}, Fault{Kind: Resize, At: 100 * ms, Factor: 3}), 8, 200 * ms, 200 * ms},
		"slow":          {burstOf(8, Server{Latency: tenth}, Fault{Kind: Slow, Factor: 2.5}), 8, 250 * ms, 250 * ms},
	} {
		r := bare(t, c.world)
		assert.Equal(t, c.served, r.Served, name)
		assert.Equal(t, []time.Duration{c.p50, c.p99}, []time.Duration{r.P50, r.P99}, name)
	}
}

// The time in an M/M/1 system is exponential, with a mean of 1/(capacity - rate).
func TestQueueAgreesWithTheory(t *testing.T) {
	r := bare(t, World{
		Duration: 400 * second, Callers: atRandom(50),
		Server: Server{Workers: 1, Latency: Latency{Mean: 10 * ms, Shape: Exponential}},
	})
	assert.InEpsilon(t, 20_000, r.Requests, 0.03)
	assert.InEpsilon(t, math.Ln2/50, r.P50.Seconds(), 0.08)
	assert.InEpsilon(t, math.Log(100)/50, r.P99.Seconds(), 0.12)
}

func TestEveryShapeHasItsCapacity(t *testing.T) {
	for _, l := range []Latency{
		{Mean: 10 * ms},
		{Mean: 10 * ms, Shape: Uniform, Spread: 1},
		{Mean: 10 * ms, Shape: Exponential},
		{Mean: 10 * ms, Shape: LogNormal, Spread: 0.8},
		{Mean: 10 * ms, SlowShare: 0.2, SlowFactor: 6},
	} {
		w := World{Duration: time.Minute, Server: Server{Workers: 4, Latency: l}, Callers: []Callers{{Workers: 8, Items: 5000}}}
		assert.InEpsilon(t, w.Server.Capacity(), bare(t, w).Goodput, 0.05, "%+v", l)
	}
	assert.True(t, math.IsInf(calls(ms).Capacity(), 1))
}

func TestServerFinishesTheWorkOfCallersWhoLeft(t *testing.T) {
	w := steady()
	w.Server, w.AttemptTimeout = pool(1, 20*ms), 100*ms
	r := bare(t, w)
	assert.Positive(t, r.Served)
	assert.Zero(t, r.Select(Filter{From: second}).Served)
}

func TestRefusalsTakeCapacity(t *testing.T) {
	w := World{Duration: 10 * second, Server: pool(10, 100*ms), Callers: atRandom(550)}
	w.Server.MaxInFlight = 20
	assert.InEpsilon(t, 100, bare(t, w).Goodput, 0.03)

	// With g served, 550 - g are refused, and g + (550 - g)/10 = 100.
	w.Server.RefusalCost = 0.1
	assert.InEpsilon(t, 50, bare(t, w).Goodput, 0.1)
}

func TestCallThatIgnoresItsContextHoldsItsWorker(t *testing.T) {
	w := World{Duration: second, Server: calls(100 * ms), Callers: []Callers{{Workers: 1, Items: 10, CancelAfter: 10 * ms}}}
	assert.Equal(t, 10, bare(t, w).Select(Filter{To: 500 * ms}).Requests)
	w.Server.IgnoresContext = true
	r := bare(t, w)
	assert.Equal(t, 5, r.Select(Filter{To: 500 * ms}).Requests)
	assert.Zero(t, r.Served)
}
