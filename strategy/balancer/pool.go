package balancer

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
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

	answers, streams health.Routes
	writes           [health.Slots]atomic.Bool // whether the latest call of each route turned out to be a write
	readsUntil       atomic.Int64              // when writes may be probes, unless a read comes first

	mu           sync.Mutex    // It guards each [edit].
	probesPaidAt time.Duration // limits the rate of probes: each one moves it later, and a success resets it
}

// NewPool returns a pool whose endpoints are all serving. [pipeline.New] reports invalid options.
func NewPool(opts PoolOptions) *Pool {
	p := &Pool{executions: pipeline.NewKey[execution]("balancer"), streams: health.Routes{OfStreams: true}}
	p.table.Store(newTable(members{}, 0))
	if err := p.Configure(opts); err != nil {
		p.table.Store(newTable(members{err: err}, 0))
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
// state, a new one has a slow start, and calls in flight go on. If only drained endpoints are
// left, the next call ends their drains. It also returns any that are ejected beyond MaxEjectedRatio.
// The state of an endpoint that leaves goes, with the circuits and the adaptive and concurrency limits keyed by it.
func (p *Pool) Configure(opts PoolOptions) error {
	if p.table.Load() == nil {
		return fmt.Errorf("the Pool %w", errNotMade)
	}
	if err := opts.Validate(); err != nil {
		return err
	}
	opts.Endpoints = slices.Clone(opts.Endpoints)
	p.edit(p.now(), func(ed *edit) { ed.replace(opts.filled()) })
	return nil
}

// Endpoints returns the endpoints as they were given, each with its state.
func (p *Pool) Endpoints() []EndpointState {
	t := p.table.Load()
	if t == nil {
		return nil
	}
	now, list := p.now(), make([]EndpointState, len(t.listed))
	for i, e := range t.listed {
		list[i] = EndpointState{Endpoint: t.opts.Endpoints[i], State: t.stateOf(e, now), InFlight: e.inFlight()}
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

// prepare ends the rests that are over, the ejections beyond MaxEjectedRatio, and the drains if no other
// endpoint is left. It returns the time.
func (p *Pool) prepare(ctx pipeline.Context, hook func(StateChange)) (time.Duration, error) {
	if err := p.Validate(); err != nil {
		return 0, fmt.Errorf("invalid pool: %w", err)
	}
	if p.watch.Load() == nil {
		p.watch.CompareAndSwap(nil, new(clock.Start(ctx.Clock())))
	}
	t, now := p.table.Load(), p.now()
	if now >= t.nextReturn {
		p.announce(ctx, p.edit(now, func(ed *edit) {
			for _, e := range t.resting {
				if s := e.status.Load(); s.State == Resting && now >= s.restEnd {
					ed.move(e, StateChange{To: Serving, Reason: "rested"})
				}
			}
		}), hook)
	}
	if len(t.excess) > 0 {
		p.announce(ctx, p.edit(now, func(ed *edit) {
			for _, e := range p.table.Load().excess { // Another call may have returned those of t.
				ed.move(e, StateChange{To: Serving, Reason: "needed"})
			}
		}), hook)
	}
	for i := 0; t.usable == 0 && i < len(t.listed); i++ {
		if e := t.listed[i]; !e.hasLeft() {
			p.command(ctx, e, inspect.Command{Action: inspect.Release, Note: "the pool has no other endpoint"}, hook)
		}
	}
	return now, nil
}
