package simulate

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/strategy/balancer"
)

// CheckNoHarm runs the client through the worlds that [Generate] draws from n seeds,
// counting up from first, and fails the test for each in which it is [Report.Harmed].
// It prints that world's seed, settings and table, and returns the report with the
// least [Report.Gain].
func CheckNoHarm(t *testing.T, client Client, first uint64, n int) (worst Report) {
	t.Helper()
	return checkWorlds(t, client, first, n, "Generate", Generate, Report.Harmed)
}

// checkWorlds fails the test for each generated world that is harmed. Name is generate's, for the message.
func checkWorlds(t *testing.T, client Client, first uint64, n int, name string, generate func(uint64) World, harmed func(Report) bool) (worst Report) {
	t.Helper()
	if n < 1 {
		t.Fatalf("simulate: the number of worlds is %d: must be at least 1", n)
	}
	for i := range n {
		w := generate(first + uint64(i))
		r := Report{Result: Measure(t, w, "pipeline", client), Bare: Measure(t, w, "bare call", Bare)}
		if harmed(r) {
			t.Errorf("in simulate.%s(%d) the client did worse than a bare call\n%v\n%v", name, w.Seed, w, r)
		}
		if i == 0 || r.Gain() < worst.Gain() {
			worst = r
		}
	}
	return worst
}

// Generate draws a world of about a minute from a seed. It has:
//
//   - a server with a queue, a bounded queue, shared cores that thrash, or no limit;
//   - calls of 10 to 600 milliseconds: even, lognormal or with a slow few;
//   - 20 to 300 requests a second, which are mostly less than its capacity;
//   - callers who are patient, have a deadline, cancel, are mostly too impatient for the
//     server, or are the workers of a batch job;
//   - an attempt timeout or none, and one client, a fleet or a chain;
//   - no fault, or one or two of: noise, an outage, a hang, a freeze, slower calls, a hang
//     and then slower calls, a surge, a hanging shard and a loss of workers.
//
// A later release may draw other worlds from the same seeds.
func Generate(seed uint64) World {
	w := World{Name: "generated", Seed: seed, Duration: time.Minute}
	d := dice{w.rand(drawWorld, 0, 0)}
	mean := d.duration(10*ms, 600*ms)
	w.Server.Latency = d.latency(mean)
	rate := d.between(20, 300)
	if d.chance(0.75) {
		rate = d.limitCapacity(&w.Server, rate, mean)
	}
	w.Callers = d.callers(rate, mean, w.Duration)
	if d.chance(0.5) {
		w.AttemptTimeout = min(d.duration(3*mean, 20*mean), 10*second)
	}
	d.copies(&w)
	w.Faults = d.fault(&w, d.duration(10*second, 20*second))
	if d.chance(0.2) {
		w.Faults = append(w.Faults, d.fault(&w, d.duration(15*second, 35*second))...)
	}
	return w
}

// GeneratePool returns the world that [Generate] draws from a seed, with its server split into two to five
// endpoints. Each fault strikes all of them, or one.
func GeneratePool(seed uint64) World {
	w := Generate(seed)
	w.Name = "generated pool"
	dice{rand.New(rand.NewPCG(seed, 1))}.split(&w)
	return w
}

// split spreads the capacity of w over endpoints.
func (d dice) split(w *World) {
	n := 2 + d.IntN(4)
	w.Endpoints = replicas(n)
	w.Layers = 0 // Each layer would choose again among the same endpoints.
	part := func(all int) int { return (all + n - 1) / n }
	w.Server.Workers, w.Server.MaxInFlight = part(w.Server.Workers), part(w.Server.MaxInFlight)
	for i := range w.Routes {
		w.Routes[i].Workers = part(w.Routes[i].Workers)
	}
	for i := range w.Faults {
		if w.Faults[i].Kind != Surge && d.IntN(2) == 0 {
			w.Faults[i].Endpoint = w.Endpoints[d.IntN(n)].Name
		}
	}
}

// replicas are named by URLs, so that they also suit the HTTP transport.
func replicas(n int) []balancer.Endpoint {
	endpoints := make([]balancer.Endpoint, n)
	for i := range endpoints {
		endpoints[i].Name = "http://replica-" + strconv.Itoa(i) + ".test"
	}
	return endpoints
}

type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between draws a number whose logarithm is uniform, to three digits.
func (d dice) between(least, most float64) float64 {
	x := least * math.Pow(most/least, d.Float64())
	scale := math.Pow(10, 2-math.Floor(math.Log10(x)))
	return math.Round(x*scale) / scale
}

func (d dice) duration(least, most time.Duration) time.Duration {
	return time.Duration(d.between(float64(least), float64(most))).Round(time.Microsecond)
}

// copies may make the client a fleet or a chain.
func (d dice) copies(w *World) {
	switch {
	case d.chance(0.15):
		w.Clients = int(d.between(5, 200))
	case d.chance(0.1):
		w.Layers = 2 + d.IntN(2)
	}
}

func (d dice) latency(mean time.Duration) Latency {
	switch d.IntN(3) {
	case 0:
		return Latency{Mean: mean}
	case 1:
		return Latency{Mean: mean, Shape: LogNormal, Spread: d.between(0.3, 1)}
	}
	return d.slowFew(mean)
}

func (d dice) slowFew(mean time.Duration) Latency {
	l := Latency{Shape: Uniform, Spread: 0.1, SlowShare: d.between(0.03, 0.3), SlowFactor: d.between(3, 20)}
	l.Mean = time.Duration(float64(mean) / (1 + l.SlowShare*(l.SlowFactor-1))).Round(time.Microsecond)
	return l
}

// limitCapacity draws a load and sizes s for it. It returns rate, adjusted to a whole number of workers.
func (d dice) limitCapacity(s *Server, rate float64, mean time.Duration) float64 {
	load := d.between(0.3, 0.95)
	if d.chance(0.15) {
		load = d.between(1, 2)
	}
	s.Workers = max(int(math.Round(rate*mean.Seconds()/load)), 2)
	switch d.IntN(3) {
	case 0:
		s.MaxInFlight = int(float64(s.Workers) * d.between(1, 20))
		if d.chance(0.3) {
			s.RefusalCost = d.between(0.01, 0.1)
		}
	case 1:
		s.SharedCores, s.Thrash = true, d.between(0.02, 0.2)
	}
	return math.Round(load * s.Capacity())
}

func (d dice) callers(rate float64, mean, length time.Duration) []Callers {
	switch d.IntN(9) {
	case 0, 1:
		return []Callers{{Rate: rate}}
	case 2, 3:
		return []Callers{{Rate: rate, Deadline: d.duration(2*mean, 30*mean)}}
	case 4, 5:
		return []Callers{{Rate: rate, CancelAfter: d.duration(2*mean, 30*mean)}}
	case 6, 7:
		few := math.Ceil(rate * d.between(0.05, 0.4))
		return []Callers{{Name: "impatient", Rate: max(rate-few, 1), Deadline: d.duration(mean*3/10, mean*9/10)}, {Name: "patient", Rate: few}}
	}
	workers := max(int(math.Round(rate*mean.Seconds())), 1)
	return []Callers{{Workers: workers, Items: workers * int(length/mean)}}
}

func (d dice) fault(w *World, at time.Duration) []Fault {
	short, long := d.duration(500*ms, 15*second), d.duration(3*second, 40*second)
	switch d.IntN(11) {
	case 0:
		return []Fault{{Kind: []FaultKind{Fail, FailAtOnce, Refuse, Hang}[d.IntN(4)], At: at, For: long, Share: d.between(0.02, 0.5)}}
	case 1:
		return []Fault{{Kind: []FaultKind{Fail, FailAtOnce, Refuse}[d.IntN(3)], At: at, For: short}}
	case 2:
		return []Fault{{Kind: Hang, At: at, For: short}}
	case 3:
		return []Fault{{Kind: Freeze, At: at, For: short}}
	case 4:
		return []Fault{{Kind: Slow, At: at, For: long, Factor: d.between(1.5, 10)}}
	case 5:
		return []Fault{{Kind: Hang, At: at, For: short}, {Kind: Slow, At: at + short, Factor: d.between(1.5, 6)}}
	case 6, 7:
		if surge := (Fault{Kind: Surge, At: at, For: long / 2, Factor: d.between(1.5, 8)}); w.Callers[0].Rate > 0 {
			return []Fault{surge}
		}
	case 8:
		return []Fault{{Kind: Hang, At: at, For: long, Share: d.between(0.1, 0.9), Sticky: true}}
	case 9:
		if w.Server.Workers > 0 {
			return []Fault{{Kind: Resize, At: at, For: long, Factor: d.between(0.2, 0.8)}}
		}
	}
	return nil
}
