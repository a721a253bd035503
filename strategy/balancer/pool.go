package balancer

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
)

var errNotMade = errors.New("was not made by NewPool")

// Pool is the endpoints of one dependency, and what has been learned of them. Pipelines of any
// type can share one, if they have the same clock. It is safe for concurrent use. Make one
// with [NewPool].
type Pool struct {
	executions pipeline.Key[execution]
	circuit    breaker.Circuit
	table      atomic.Pointer[table]
	watch      atomic.Pointer[clock.Stopwatch] // All the pool's times are read from this.

	// mu guards the replacement of table. Lock it before any endpoint's lock.
	mu sync.Mutex
	// probesPaidAt limits the rate of probes: each one moves it later, and a success resets it.
	probesPaidAt time.Duration
}

// NewPool returns a pool whose endpoints are all serving. [pipeline.New] reports invalid options.
func NewPool(opts PoolOptions) *Pool {
	p := &Pool{executions: pipeline.NewKey[execution]("balancer")}
	p.table.Store(&table{members: new(members)})
	if err := p.Configure(opts); err != nil {
		p.table.Store(&table{members: &members{err: err}})
	}
	return p
}

// Validate reports every invalid field of the options.
func (p *Pool) Validate() error {
	t := p.table.Load()
	if t == nil {
		return errNotMade
	}
	return t.err
}

// Configure replaces the options, if they are valid. An endpoint that keeps its name keeps its
// state, and calls in flight go on.
func (p *Pool) Configure(opts PoolOptions) error {
	if p.table.Load() == nil {
		return fmt.Errorf("the Pool %w", errNotMade)
	}
	if err := opts.Validate(); err != nil {
		return err
	}
	p.rebuild(func(PoolOptions) PoolOptions { return opts.filled() })
	return nil
}

// rebuild applies change to the options, under mu, and publishes the new members.
func (p *Pool) rebuild(change func(PoolOptions) PoolOptions) {
	p.mu.Lock()
	old := p.table.Load()
	t := p.publish(old.replace(change(old.opts)), p.now())
	p.mu.Unlock()
	// An endpoint is available again, so let waiting calls go. Skip a closed circuit, as Close would end its hold.
	if old.allEjected && !t.allEjected && p.circuit.State() != breaker.Closed {
		p.circuit.Close()
	}
}

// Endpoints returns the endpoints as they were given, each with its state.
func (p *Pool) Endpoints() []EndpointState {
	t := p.table.Load()
	if t == nil {
		return nil
	}
	now, list := p.now(), make([]EndpointState, len(t.listed))
	for i, e := range t.listed {
		list[i] = EndpointState{Endpoint: t.opts.Endpoints[i], State: e.stateAt(now), InFlight: int(e.inFlight.Load())}
	}
	return list
}

func (p *Pool) summary() string {
	if p == nil || p.table.Load() == nil {
		return ""
	}
	t := p.table.Load()
	return fmt.Sprintf("endpoints %d, tiers %d", len(t.listed), len(t.tiers))
}

// now returns 0 until the first call supplies a clock.
func (p *Pool) now() time.Duration {
	if w := p.watch.Load(); w != nil {
		return w.Elapsed()
	}
	return 0
}

// prepare refreshes the table if it is stale, and returns the time.
func (p *Pool) prepare(ctx pipeline.Context, hook func(StateChange)) (time.Duration, error) {
	if err := p.Validate(); err != nil {
		return 0, fmt.Errorf("invalid pool: %w", err)
	}
	if p.watch.Load() == nil {
		p.watch.CompareAndSwap(nil, new(clock.Start(ctx.Clock())))
	}
	now := p.now()
	if t := p.table.Load(); t.isStale(now) {
		p.announce(ctx, p.refresh(t, now), hook)
	}
	return now, nil
}

// refresh replaces the stale table, unless another call has. It returns any changes of state.
func (p *Pool) refresh(stale *table, now time.Duration) (changes []StateChange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.table.Load() != stale {
		return nil
	}
	for _, e := range stale.all {
		changes = e.passTime(changes, stale, now)
	}
	p.publish(stale.members, now)
	return changes
}

// learn updates the pool after a call, and returns any changes of state.
func (p *Pool) learn(r *report) []StateChange {
	t, e := p.table.Load(), r.endpoint
	if r.verdict == outOfTime {
		r.verdict = e.verdictOnDeadline(r.took, t.latency)
	}
	changes, counted := e.learn(r, t)
	tier := e.tier.Load()
	tierIsDown := counted && tier.add(r.verdict == failure, t.opts.ConsecutiveFailures)
	if len(changes) == 0 && !tierIsDown && (!r.isProbe || r.verdict != refusal) {
		return nil
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	t = p.table.Load()
	for _, other := range t.all {
		switch {
		case tierIsDown && other.tier.Load() == tier:
			changes = other.ejectWithTier(changes, &t.opts, r)
		case t.allEjected && r.verdict == success:
			// The outage is probably over. Probe the others now, so that one endpoint does not take all the load.
			other.probeNow(r.now)
		}
	}
	if r.verdict == success {
		p.probesPaidAt = 0
	}
	p.publish(t.members, r.now)
	return changes
}

// publish replaces the table. The caller holds mu.
func (p *Pool) publish(m *members, now time.Duration) *table {
	t := newTable(m, now)
	t.nextProbe = max(t.nextProbe, p.probesPaidAt-(probeBurst-1)*m.opts.BreakDuration/2)
	p.table.Store(t)
	return t
}

// waitBesides returns how long it is until an endpoint other than e will take a call, if that is known.
func (p *Pool) waitBesides(e *endpoint, now time.Duration) (wait time.Duration, known bool) {
	t := p.table.Load()
	if t.servesBesides(e) {
		return 0, true
	}
	for _, other := range t.resting[:min(len(t.resting), 2)] {
		if other != e {
			return max(other.restsUntil()-now, 0), true
		}
	}
	return 0, false
}
