package balancer

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/strategy/breaker"
)

// members are a pool's options and endpoints. They do not change once a table has them.
type members struct {
	opts   PoolOptions
	err    error
	listed []*endpoint // in the order of opts.Endpoints
	absent []*endpoint // drained and no longer listed; kept so that the drain lasts if they return
	named  []*endpoint // those of listed that gauges name
	tiers  []*tier     // in order
}

// edit is one change to a pool, made under its lock.
type edit struct {
	members
	pool    *Pool
	now     time.Duration
	changes []StateChange
	dirty   bool // The table is out of date.
}

// edit applies change and replaces the table. The caller announces the changes of state.
func (p *Pool) edit(now time.Duration, change func(*edit)) []StateChange {
	p.mu.Lock()
	old := p.table.Load()
	ed, t := edit{members: old.members, pool: p, now: now}, old
	change(&ed)
	if ed.dirty {
		t = newTable(ed.members, now)
		t.nextProbe = max(t.nextProbe, p.probesPaidAt-(probeBurst-1)*(t.opts.BreakDuration/probesPerBreak))
		p.table.Store(t)
	}
	p.mu.Unlock()
	// An endpoint is available again, so let waiting calls go. A probe's own success closes the circuit,
	// and Close would end the hold on a closed one.
	answered := len(ed.changes) > 0 && ed.changes[0].Reason == "answered"
	if old.allEjected() && !t.allEjected() && !answered && p.circuit.State() != breaker.Closed {
		p.circuit.Close()
	}
	return ed.changes
}

// move changes e's state. One that returns has a slow start, for half as long as it was away at most.
func (ed *edit) move(e *endpoint, c StateChange) {
	e.update(func(s *status) {
		if c.To == Serving {
			s.ramp = ramp{from: ed.now, length: min((ed.now-s.since)/2, ed.opts.SlowStart)}
		}
		if c.To != Resting && c.Reason != "rested" {
			s.epoch++
		}
		c.Endpoint, c.From, s.State, s.reason, s.since = e.name, s.State, c.To, c.Reason, ed.now
	})
	if c.To == Serving && c.From != Resting {
		e.answers.Clear()
		e.streams.Clear()
	}
	ed.changes, ed.dirty = append(ed.changes, c), true
}

// replace makes opts the pool's options. Endpoints and tiers that stay keep their state.
func (ed *edit) replace(opts PoolOptions) {
	leaving, tiers := make(map[string]*endpoint), make(map[int]*tier)
	for _, e := range slices.Concat(ed.listed, ed.absent) {
		leaving[e.name] = e
	}
	for _, t := range ed.tiers {
		tiers[t.number], t.members = t, nil
	}
	weighted := slices.ContainsFunc(opts.Endpoints, func(e Endpoint) bool { return e.Weight != ZeroWeight })
	ed.members, ed.dirty = members{opts: opts, named: ed.named}, true
	for _, given := range opts.Endpoints {
		e := cmp.Or(leaving[given.Name], &endpoint{pool: ed.pool, name: given.Name, tally: new(tally)})
		delete(leaving, given.Name)
		if e.hasLeft == nil {
			e.hasLeft = func() bool { return e.status.Load().tier == nil }
			e.status.Store(new(status))
		}
		ed.listed = append(ed.listed, e)
		if weighted && given.Weight == ZeroWeight {
			e.update(func(s *status) { s.tier, s.weight = nil, 0 })
			continue
		}
		t := cmp.Or(tiers[given.Tier], &tier{number: given.Tier})
		if len(t.members) == 0 {
			tiers[t.number], ed.tiers = t, append(ed.tiers, t)
		}
		t.members = append(t.members, e)
		e.update(func(s *status) {
			if s.tier == nil && ed.pool.watch.Load() != nil { // Before the first call, all are equally cold.
				s.ramp = ramp{from: ed.now, length: opts.SlowStart}
			}
			s.tier, s.weight = t, max(given.Weight, 1)
		})
	}
	ed.named = chooseNamed(ed.named, ed.listed)
	slices.SortFunc(ed.tiers, func(a, b *tier) int { return cmp.Compare(a.number, b.number) })
	for _, e := range leaving {
		e.update(func(s *status) { s.tier = nil })
		if e.status.Load().State == Drained {
			ed.absent = append(ed.absent, e)
		}
	}
}
