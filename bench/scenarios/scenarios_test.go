package scenarios

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/simulate"
)

const (
	ms     = time.Millisecond
	second = time.Second
	never  = time.Duration(math.MaxInt64)
)

// A change turns a named scenario into a variation of it.
type change func(*simulate.World)

// scenario returns the named world after the changes.
func scenario(t *testing.T, name string, changes ...change) simulate.World {
	t.Helper()
	w, err := simulate.Scenario(name)
	require.NoError(t, err)
	w.Seed = 1
	with(changes...)(&w)
	return w
}

func with(changes ...change) change {
	return func(w *simulate.World) {
		for _, c := range changes {
			c(w)
		}
	}
}

func rate(r float64) change { return func(w *simulate.World) { w.Callers[0].Rate = r } }
func bursts(n int) change   { return func(w *simulate.World) { w.Callers[0].Burst = n } }
func clients(n int) change  { return func(w *simulate.World) { w.Clients = n } }
func layers(n int) change   { return func(w *simulate.World) { w.Layers = n } }
func workers(n int) change  { return func(w *simulate.World) { w.Server.Workers = n } }

func latency(d time.Duration) change {
	return func(w *simulate.World) { w.Server.Latency.Mean = d }
}

func deadline(d time.Duration) change {
	return func(w *simulate.World) { w.Callers[0].Deadline = d }
}

func attemptLimit(d time.Duration) change {
	return func(w *simulate.World) { w.AttemptTimeout = d }
}

func faultKind(kind simulate.FaultKind) change {
	return func(w *simulate.World) { w.Faults[0].Kind = kind }
}

// faultAt moves the fault, and keeps the time that the world lasts after it.
func faultAt(at time.Duration) change {
	return func(w *simulate.World) { w.Duration, w.Faults[0].At = w.Duration+at-w.Faults[0].At, at }
}

// faultFor sets the length of the fault, likewise.
func faultFor(d time.Duration) change {
	return func(w *simulate.World) { w.Duration, w.Faults[0].For = w.Duration+d-w.Faults[0].For, d }
}

func poisson(w *simulate.World)     { w.Callers[0].Even = false }
func exponential(w *simulate.World) { w.Server.Latency.Shape = simulate.Exponential }

func measure(t *testing.T, c simulate.Client, w simulate.World) simulate.Result {
	t.Helper()
	return simulate.Measure(t, w, "", c)
}

// callsDuringFault returns the calls per request while the first fault lasts.
func callsDuringFault(r simulate.Result) float64 {
	f := r.World.Faults[0]
	return r.Select(simulate.Filter{From: f.At, To: f.At + f.For}).CallsPerRequest()
}

// outage returns the calls per request while every call fails.
func outage(t *testing.T, c simulate.Client, changes ...change) float64 {
	w := scenario(t, "outage", changes...)
	w.Duration = w.Faults[0].At + w.Faults[0].For
	return callsDuringFault(measure(t, c, w))
}

// noise fails a share of the calls of 20,000 requests. It returns the share of requests served.
func noise(t *testing.T, c simulate.Client, share float64, changes ...change) float64 {
	w := scenario(t, "noise", changes...)
	w.Faults[0].Share, w.Duration = share, time.Duration(20_000/w.Rate()*float64(second))
	return measure(t, c, w).ServedShare()
}

// blip returns the number of requests that fail.
func blip(t *testing.T, c simulate.Client, changes ...change) int {
	return failed(measure(t, c, scenario(t, "blip", changes...)))
}

// stall returns the time from the thaw until every later second has successes for
// nine tenths of the rate.
func stall(t *testing.T, c simulate.Client, changes ...change) (time.Duration, simulate.Result) {
	w := scenario(t, "stall", changes...)
	r, thawed := measure(t, c, w), w.Faults[0].At+w.Faults[0].For
	recovered := never
	for at := w.Duration - second; at >= thawed; at -= 100 * ms {
		if r.Select(simulate.Filter{From: at, To: at + second}).Goodput < 0.9*w.Rate() {
			break
		}
		recovered = at - thawed
	}
	if recovered > 25*second { // That is too late to show that it lasts.
		recovered = never
	}
	return recovered, r
}

// overload sends a multiple of the server's capacity, and returns the goodput as a share of it.
func overload(t *testing.T, c simulate.Client, times float64, changes ...change) float64 {
	w := scenario(t, "overload", changes...)
	w.Callers[0].Rate = times * w.Server.Capacity()
	return shareOfCapacity(measure(t, c, w))
}

func shareOfCapacity(r simulate.Result) float64 { return r.Goodput / r.World.Server.Capacity() }

// deadShard returns the share of the requests for healthy keys that are served, and the
// calls per request.
func deadShard(t *testing.T, c simulate.Client, changes ...change) (served, calls float64) {
	r := measure(t, c, scenario(t, "dead-shard", changes...))
	return r.Select(simulate.Filter{Spared: true}).ServedShare(), r.CallsPerRequest()
}

// healthy is a world of evenly spaced requests in which nothing fails.
func healthy(rate float64, length time.Duration, l simulate.Latency, changes ...change) simulate.World {
	w := simulate.World{
		Seed: 1, Duration: length, AttemptTimeout: 500 * ms,
		Server: simulate.Server{Latency: l}, Callers: []simulate.Callers{{Rate: rate, Even: true}},
	}
	with(changes...)(&w)
	return w
}

// hedging makes a share of the calls take 1 s and the rest 10 ms, for 20,000
// requests. It returns the 99.9th percentile of latency, and the share of extra calls.
func hedging(t *testing.T, c simulate.Client, slow float64) (p999 time.Duration, extra float64) {
	r := measure(t, c, healthy(1000, 20*second, simulate.Latency{Mean: 10 * ms, SlowShare: slow, SlowFactor: 100}))
	require.Equal(t, r.Requests, r.Served)
	return r.P999, r.CallsPerRequest() - 1
}
