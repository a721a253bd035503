package scenarios

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/simulate"
)

// each runs check on every case, in parallel. With -short it runs only the usual one, or else the first by name.
func each[C any](t *testing.T, cases map[string]C, check func(*testing.T, C)) {
	t.Parallel()
	names := slices.Sorted(maps.Keys(cases))
	if testing.Short() {
		names = []string{names[max(slices.Index(names, "usual"), 0)]}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, cases[name])
		})
	}
}

// tenfold has the usual set-up, and others that the defaults were not fitted to.
func tenfold() map[string]change {
	return map[string]change{
		"usual":        with(),
		"100 a second": rate(100),
		"10k a second": rate(10_000),
		"1 ms calls":   latency(ms),
		"100 ms calls": latency(100 * ms),
		"poisson":      poisson,
		"bursts":       bursts(100),
	}
}

func TestOutageSeesATenthOfACallPerRequest(t *testing.T) {
	cases := tenfold()
	cases["three layers"] = layers(3)
	cases["short deadlines"] = deadline(200 * ms)
	each(t, cases, func(t *testing.T, c change) {
		assert.LessOrEqual(t, outage(t, holdfast, c), 0.1)
	})
}

func TestLongerOutageSeesFewerCallsStill(t *testing.T) {
	if testing.Short() {
		t.Skip("sends 110,000 requests")
	}
	t.Parallel()
	assert.LessOrEqual(t, outage(t, holdfast, faultFor(100*second)), 0.01)
}

func TestNoiseIsHidden(t *testing.T) {
	cases := tenfold()
	cases["1 a second"] = rate(1)
	each(t, cases, func(t *testing.T, c change) {
		assert.GreaterOrEqual(t, noise(t, holdfast, 0.05, c), 0.9999)
		assert.GreaterOrEqual(t, noise(t, holdfast, 0.3, c), 0.99)
	})
}

func TestBlipFailsNoRequest(t *testing.T) {
	each(t, tenfold(), func(t *testing.T, c change) {
		assert.Zero(t, blip(t, holdfast, c))
	})
}

// A probe is a real call, so one on its last attempt can fail.
func TestBlipThatOpensTheCircuitFailsOnlyProbes(t *testing.T) {
	each(t, map[string]time.Duration{"400 ms": 400 * ms, "900 ms": 900 * ms}, func(t *testing.T, length time.Duration) {
		assert.LessOrEqual(t, blip(t, holdfast, faultFor(length)), 2)
	})
}

func TestStallIsOverWithinTwoSeconds(t *testing.T) {
	early := faultAt(5 * second)
	each(t, map[string]change{
		"usual":           with(),
		"100 pipelines":   clients(100),
		"100 a second":    with(early, rate(100), workers(10)),
		"8 ms calls":      with(early, latency(8*ms), workers(10)),
		"half a second":   with(early, faultFor(500*ms)),
		"50 seconds":      with(early, faultFor(50*second)),
		"bursts":          with(early, bursts(100)),
		"short deadlines": with(early, deadline(200*ms)),
	}, func(t *testing.T, c change) {
		recovered, _ := stall(t, holdfast, c)
		assert.LessOrEqual(t, recovered, 2*second)
	})
}

func TestOverloadKeepsNineTenthsOfCapacity(t *testing.T) {
	each(t, map[string]change{
		"usual":         with(),
		"100 pipelines": clients(100),
		"4 workers":     workers(4),
		"8 ms calls":    with(workers(4), latency(8*ms)),
		"uneven calls":  exponential,
	}, func(t *testing.T, c change) {
		assert.GreaterOrEqual(t, overload(t, holdfast, 2, c), 0.9)
	})
}

// This misses nine tenths in about half of its runs.
func TestOverloadWithShortDeadlinesKeepsFourFifthsOfCapacity(t *testing.T) {
	if testing.Short() {
		t.Skip("varies the usual overload")
	}
	t.Parallel()
	assert.GreaterOrEqual(t, overload(t, holdfast, 2, deadline(200*ms), attemptLimit(10*second)), 0.8)
}

func TestSlightAndSevereOverloadKeepNineTenthsOfCapacity(t *testing.T) {
	if testing.Short() {
		t.Skip("varies the usual overload")
	}
	each(t, map[string]float64{"a tenth over": 1.1, "five times": 5}, func(t *testing.T, times float64) {
		assert.GreaterOrEqual(t, overload(t, holdfast, times), 0.9)
	})
}

func TestDeadShardSparesHealthyKeys(t *testing.T) {
	each(t, map[string]change{
		"usual":        with(),
		"50 a second":  rate(50),
		"100 ms calls": latency(100 * ms),
		"bursts":       bursts(100),
	}, func(t *testing.T, c change) {
		for _, kind := range []simulate.FaultKind{simulate.Fail, simulate.FailAtOnce, simulate.Hang} {
			served, calls := deadShard(t, holdfast, c, faultKind(kind))
			assert.GreaterOrEqual(t, served, 0.999, kind)
			assert.LessOrEqual(t, calls, 1.6, kind)
		}
	})
}

func TestNothingIsShedFromAHealthyDependencyWithUnevenLatency(t *testing.T) {
	shape := func(l simulate.Latency) change { return func(w *simulate.World) { w.Server.Latency = l } }
	each(t, map[string]change{
		// The median is 30 ms.
		"log-normal":       shape(simulate.Latency{Mean: time.Duration(30e6 * math.Exp(1.2*1.2/2)), Shape: simulate.LogNormal, Spread: 1.2}),
		"a tenth time out": shape(simulate.Latency{Mean: 10 * ms, SlowShare: 0.1, SlowFactor: 100}),
		"near the timeout": shape(simulate.Latency{Mean: 410 * ms, Shape: simulate.Uniform, Spread: 110.0 / 410}),
		"fortyfold in steps": func(w *simulate.World) {
			for _, at := range []time.Duration{3 * second, 9 * second} {
				w.Faults = append(w.Faults, simulate.Fault{Kind: simulate.Slow, At: at, For: 3 * second, Factor: 40})
			}
		},
	}, func(t *testing.T, c change) {
		for _, load := range []change{with(), with(poisson, rate(100)), bursts(1000)} {
			w := healthy(1000, 10*second, simulate.Latency{Mean: 10 * ms}, c, load)
			assert.Zero(t, measure(t, holdfast, w).Rejected, "%v", w)
		}
	})
}
