package balancer

import (
	"cmp"
	"slices"
)

// members are a pool's options and endpoints. They do not change once a table has them.
type members struct {
	opts   PoolOptions
	err    error
	listed []*endpoint // in the order of opts.Endpoints
	all    []*endpoint // those of listed that are not drained
	absent []*endpoint // drained and no longer listed; kept so that the drain lasts if they return
	tiers  []tierMembers
}

type tierMembers struct {
	*tier
	number    int
	endpoints []*endpoint
	weights   []float64
}

// replace returns the members for opts. Endpoints and tiers that stay keep their state.
func (m *members) replace(opts PoolOptions) *members {
	opts.Endpoints = slices.Clone(opts.Endpoints)
	old := make(map[string]*endpoint, len(m.listed))
	for _, e := range slices.Concat(m.listed, m.absent) {
		old[e.name] = e
	}
	tiers := make(map[int]*tierMembers)
	for _, t := range m.tiers {
		tiers[t.number] = &tierMembers{tier: t.tier, number: t.number}
	}
	next := &members{opts: opts}
	for _, given := range opts.Endpoints {
		e := old[given.Name]
		delete(old, given.Name)
		if e == nil {
			e = &endpoint{name: given.Name}
		}
		next.listed = append(next.listed, e)
		if e.isDrained() {
			continue
		}
		t := tiers[given.Tier]
		if t == nil {
			t = &tierMembers{tier: new(tier), number: given.Tier}
			tiers[given.Tier] = t
		}
		e.tier.Store(t.tier)
		t.endpoints, t.weights = append(t.endpoints, e), append(t.weights, float64(max(given.Weight, 1)))
		next.all = append(next.all, e)
	}
	for _, e := range old {
		if e.isDrained() {
			next.absent = append(next.absent, e)
		} else {
			e.remove()
		}
	}
	for _, t := range tiers {
		if len(t.endpoints) > 0 {
			next.tiers = append(next.tiers, *t)
		}
	}
	slices.SortFunc(next.tiers, func(a, b tierMembers) int { return cmp.Compare(a.number, b.number) })
	return next
}
