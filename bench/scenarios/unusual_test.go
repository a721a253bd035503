package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/simulate"
)

// unlimited is a server with no limit of capacity, whose calls are lognormal unless spread is 0.
func unlimited(mean time.Duration, spread float64) simulate.Server {
	if spread == 0 {
		return simulate.Server{Latency: simulate.Latency{Mean: mean}}
	}
	return simulate.Server{Latency: simulate.Latency{Mean: mean, Shape: simulate.LogNormal, Spread: spread}}
}

// unusualWorlds have traffic, latencies or faults that simulate.Generate does not draw.
func unusualWorlds() map[string]simulate.World {
	type (
		callers = []simulate.Callers
		faults  = []simulate.Fault
	)
	return map[string]simulate.World{
		"a burst every ten seconds, and a hang": {
			Duration: 200 * second, Server: unlimited(300*ms, 0), Callers: callers{{Rate: 10, Burst: 100, Even: true, Deadline: 500 * ms}},
			Faults: faults{{Kind: simulate.Hang, At: 30 * second, For: second}},
		},
		"a burst every second, and a hang": {
			Duration: 120 * second, Server: unlimited(300*ms, 0), Callers: callers{{Rate: 100, Burst: 100, Even: true, Deadline: 500 * ms}},
			Faults: faults{{Kind: simulate.Hang, At: 30 * second, For: second}},
		},
		"bursts and a hanging route": {
			Duration: time.Minute, Server: unlimited(50*ms, 0.4), Callers: callers{{Rate: 50, Burst: 50, Deadline: 2 * second}},
			Faults: faults{{Kind: simulate.Hang, At: 5 * second, Share: 0.5, Sticky: true}},
		},
		"bursts of slow calls, and an outage": {
			Duration: 120 * second, Server: unlimited(2*second, 0), Callers: callers{{Rate: 5, Burst: 50, Even: true}},
			Faults: faults{{Kind: simulate.FailAtOnce, At: 25 * second, For: 20 * second}},
		},
		"slow calls and an outage": {
			Duration: time.Minute, Server: unlimited(5*second, 0.1), Callers: callers{{Rate: 50}},
			Faults: faults{{Kind: simulate.FailAtOnce, At: 20 * second, For: 10 * second}},
		},
		"nearly every shard is dead": {
			Duration: time.Minute, Server: unlimited(20*ms, 0), Callers: callers{{Rate: 50}},
			Faults: faults{{Kind: simulate.FailAtOnce, Share: 0.88, Sticky: true}},
		},
		"down for half of every second": {
			Duration: time.Minute, Server: unlimited(100*ms, 0), Callers: callers{{Rate: 100, Deadline: 200 * ms}},
			Faults: func() (all faults) {
				for at := 10 * second; at < time.Minute; at += second {
					all = append(all, simulate.Fault{Kind: simulate.FailAtOnce, At: at, For: 500 * ms})
				}
				return all
			}(),
		},
	}
}

func TestUnusualWorldsAreNotHarmed(t *testing.T) {
	each(t, unusualWorlds(), func(t *testing.T, w simulate.World) {
		for w.Seed = range 3 {
			r := simulate.Run(t, w, holdfast)
			assert.False(t, r.Harmed(), "seed %d:\n%v", w.Seed, r)
		}
	})
}

// At first this looks just like an overload. Finding out that it is none costs about two
// points, which can count as harm.
func TestSurgeOfSlowerCallsCostsUnderThreePoints(t *testing.T) {
	world := func(mean time.Duration, callers simulate.Callers, surge float64) simulate.World {
		return simulate.World{
			Duration: time.Minute, Server: unlimited(mean, 0.3), Callers: []simulate.Callers{callers},
			Faults: []simulate.Fault{
				{Kind: simulate.Surge, At: 20 * second, For: 20 * second, Factor: surge},
				{Kind: simulate.Slow, At: 20 * second, For: 20 * second, Factor: 3},
			},
		}
	}
	each(t, map[string]simulate.World{
		"threefold":  world(200*ms, simulate.Callers{Rate: 50, Deadline: second}, 3),
		"twentyfold": world(500*ms, simulate.Callers{Rate: 10}, 20),
	}, func(t *testing.T, w simulate.World) {
		for w.Seed = range 3 {
			assert.Greater(t, simulate.Run(t, w, holdfast).Gain(), -0.03, "seed %d", w.Seed)
		}
	})
}

func TestWorkersLoseNoItemInALongOutage(t *testing.T) {
	t.Parallel()
	w := simulate.World{
		Duration: 5 * time.Minute, Server: unlimited(50*ms, 0), Callers: []simulate.Callers{{Workers: 4, Items: 1000}},
		Faults: []simulate.Fault{{Kind: simulate.FailAtOnce, At: second, For: 4 * time.Minute}},
	}
	assert.Zero(t, failed(measure(t, holdfastWorker, w)))
}
