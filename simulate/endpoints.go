package simulate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/strategy/balancer"
)

var errUnknownEndpoint = errors.New("the client chose an endpoint that the world does not have")

func (w *World) newPool() *balancer.Pool {
	if len(w.Endpoints) == 0 {
		return nil
	}
	return balancer.NewPool(balancer.PoolOptions{Endpoints: w.Endpoints})
}

// endpointOf returns where call number n of a request goes.
func (w *World) endpointOf(ctx context.Context, request, n int) (name string) {
	if len(w.Endpoints) == 0 {
		return ""
	}
	if chosen := balancer.Chosen(ctx); chosen != "" {
		return chosen
	}
	first := slices.MinFunc(w.Endpoints, func(a, b balancer.Endpoint) int { return cmp.Compare(a.Tier, b.Tier) }).Tier
	dice, total := w.rand(drawEndpoint, request, n), 0.0
	for _, e := range w.Endpoints {
		if e.Tier != first {
			continue
		}
		weight := float64(max(e.Weight, 1))
		total += weight
		if dice.Float64()*total < weight {
			name = e.Name
		}
	}
	return name
}

// endpointScenarios test a pool. Five endpoints, "a" to "e", share 500 requests a second of 20 milliseconds.
func endpointScenarios() []World {
	world := func(name string, faults ...Fault) World {
		return World{
			Name: "endpoints-" + name, Duration: 60 * second, Server: calls(20 * ms), Callers: atRandom(500), Faults: faults,
			Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}, {Name: "e"}},
		}
	}
	at := func(f Fault, names ...string) (faults []Fault) {
		for _, f.Endpoint = range names {
			faults = append(faults, f)
		}
		return faults
	}
	const onset = 5 * second
	weighted := world("weighted")
	regions := world("regions", at(Fault{Kind: FailAtOnce, At: onset, For: 12 * second}, "a", "b", "c")...)
	regions.Endpoints[3].Tier, regions.Endpoints[4].Tier = 1, 1
	for i := range weighted.Endpoints {
		weighted.Endpoints[i].Weight = 1 << i
	}
	return []World{
		world("healthy"),
		weighted,
		world("one-fails", Fault{Kind: FailAtOnce, At: onset, Endpoint: "a"}),
		world("one-hangs", Fault{Kind: Hang, At: onset, Endpoint: "a"}),
		world("one-slow", Fault{Kind: Slow, Factor: 10, At: onset, Endpoint: "a"}),
		world("one-left", at(Fault{Kind: FailAtOnce, At: onset}, "a", "b", "c", "d")...),
		world("outage", Fault{Kind: FailAtOnce, At: onset, For: 30 * second}),
		regions,
	}
}
