package simulate

import (
	"math"
	"testing"
	"time"

	"github.com/holdfast/holdfast/priority"
)

// noTimeout is the attempt timeout of a world whose handlers have none.
const noTimeout = 10 * time.Minute

// A limiter must lose less than healthyMargin of the requests of a server that is healthy without it.
const healthyMargin = 0.01

// CheckServerNoHarm is [CheckNoHarm] for a limiter in front of a server, in the worlds of [GenerateServer]. Where
// a bare call serves 99% of the requests, losing even one point fails the test.
func CheckServerNoHarm(t *testing.T, client Client, first uint64, n int) (worst Report) {
	t.Helper()
	return checkWorlds(t, client, first, n, "GenerateServer", GenerateServer, func(r Report) bool {
		return r.Harmed() || r.Bare.ServedShare() >= healthyShare && r.Gain() <= -healthyMargin
	})
}

// GenerateServer draws from a seed a world of 40 seconds for a limiter in front of a server.
// It has:
//
//   - a server with a queue, shared cores that thrash, or no limit, whose handlers may or
//     may not return when their caller leaves;
//   - calls of 5 to 300 milliseconds: even, lognormal or with a slow few;
//   - 20 to 600 requests a second, which are 10 to 85% of its capacity;
//   - callers who hang up or have a deadline, and may come in bursts or differ in priority
//     and tenant;
//   - mostly an event that it can bear: a step or swings in the load, slower calls, streams,
//     a pause, a short spike or quick errors. One in five is overloaded by a surge or a
//     loss of workers.
//
// A later release may draw other worlds from the same seeds.
func GenerateServer(seed uint64) World {
	w := World{Name: "generated server", Seed: seed, Duration: 40 * second, AttemptTimeout: noTimeout, Inbound: true}
	d := dice{w.rand(drawWorld, 1, 0)}
	mean, rate, load := d.duration(5*ms, 300*ms), d.between(20, 600), 0.85-0.75*d.Float64()
	w.Server = Server{Latency: d.latency(mean), IgnoresContext: d.chance(0.6)}
	if d.chance(0.75) {
		w.Server.Workers = max(int(math.Round(rate*mean.Seconds()/load)), 2)
		rate = math.Ceil(load * w.Server.Capacity())
		if d.chance(0.4) {
			w.Server.SharedCores, w.Server.Thrash = true, d.between(0.01, 0.1)
		}
	} else {
		load = 0.1 // With no limit of capacity, there is room for any event.
	}
	patience := d.duration(10*mean, 100*mean)
	w.Callers = d.visitors(rate, mean, patience)
	w.Faults = d.serverEvent(&w, load, patience)
	return w
}

func (d dice) visitors(rate float64, mean, patience time.Duration) []Callers {
	c := Callers{Rate: rate, CancelAfter: patience}
	if d.chance(0.3) {
		c.Deadline, c.CancelAfter = patience, 0
	}
	if d.chance(0.2) {
		c.Burst, c.Even = int(math.Ceil(rate*mean.Seconds()*d.between(1, 8))), d.chance(0.5)
	}
	if d.chance(0.7) {
		return []Callers{c}
	}
	groups := make([]Callers, 3)
	for i := range groups {
		groups[i] = c
		groups[i].Rate, groups[i].Priority, groups[i].Tenant = rate/3, priority.Critical-priority.Level(d.IntN(4)), string(rune('a'+d.IntN(3)))
	}
	return groups
}

// serverEvent draws what happens to a server that has the given share of its capacity in use.
func (d dice) serverEvent(w *World, load float64, patience time.Duration) []Fault {
	at, room := d.duration(5*second, 20*second), d.between(1.05, max(0.9/load, 1.05))
	switch d.IntN(10) {
	case 0:
		return []Fault{{Kind: Surge, At: at, Factor: room}}
	case 1:
		swing := d.duration(500*ms, 4*second)
		return []Fault{{Kind: Surge, At: at, For: swing, Factor: room}, {Kind: Surge, At: at + 2*swing, For: swing, Factor: room}, {Kind: Surge, At: at + 4*swing, Factor: room}}
	case 2:
		return []Fault{{Kind: Slow, At: at, Factor: room}}
	case 3:
		if w.Server.Workers > 0 {
			return nil
		}
		for i := range w.Callers {
			w.Callers[i].Deadline, w.Callers[i].CancelAfter = 0, 0
		}
		return []Fault{{Kind: Slow, At: at, Share: d.between(0.02, 0.3), Factor: d.between(50, 500)}}
	case 4:
		return []Fault{{Kind: Freeze, At: at, For: d.duration(patience/20, patience/2)}}
	case 5:
		return []Fault{{Kind: Surge, At: at, For: d.duration(patience/20, patience/4), Factor: d.between(1.5, 3) / max(load, 0.3)}}
	case 6:
		return []Fault{{Kind: FailAtOnce, At: at, For: d.duration(second, 10*second), Share: d.between(0.01, 0.9)}}
	case 7:
		return []Fault{{Kind: Surge, At: at, For: d.duration(3*second, 15*second), Factor: d.between(1.2, 5) / max(load, 0.3)}}
	case 8:
		if w.Server.Workers > 0 {
			return []Fault{{Kind: Resize, At: at, Factor: load * d.between(0.2, 0.9)}}
		}
	}
	return nil
}
