package balancer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
)

// control drains an endpoint or releases it. A command with no key is for the pool's circuit.
func (s *strategy[T]) control(ctx context.Context, c inspect.Command) error {
	if c.Key == "" && s.outageBreaker != nil {
		return s.outageBreaker.Inspect().Control(ctx, c)
	}
	e, err := s.Pool.beginCommand(c)
	if err != nil {
		return err
	}
	defer e.commands.Add(-1)
	at := pipeline.From(context.WithoutCancel(ctx))
	e.manual.Set(at, c, func() { s.Pool.announce(at, s.Pool.followHold(e), s.OnStateChange) })
	return nil
}

// beginCommand returns the endpoint that c names, and marks it as busy with a command. Busy endpoints do not count
// as spare, or two drains at once could empty the pool.
func (p *Pool) beginCommand(c inspect.Command) (*endpoint, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.table.Load()
	known := slices.Concat(t.listed, t.absent)
	i := slices.IndexFunc(known, func(e *endpoint) bool { return e.name == c.Key })
	if i < 0 {
		return nil, errors.New("the endpoint has just left the pool")
	}
	e := known[i]
	canStandIn := func(other *endpoint) bool { return other != e && other.commands.Load() == 0 }
	if c.Action == inspect.Drain && slices.Contains(t.all, e) && !slices.ContainsFunc(t.all, canStandIn) {
		return nil, errors.New("it is the last endpoint that is not drained, so every call would be refused")
	}
	e.commands.Add(1)
	return e, nil
}

// followHold drains e if it has a hold, and otherwise returns it to service.
func (p *Pool) followHold(e *endpoint) (changes []StateChange) {
	p.rebuild(func(opts PoolOptions) PoolOptions {
		changes = e.followHold(&opts, p.now())
		return opts
	})
	return changes
}

func (e *endpoint) followHold(opts *PoolOptions, now time.Duration) []StateChange {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch held := e.manual.Hold() != nil; {
	case e.state == removed || held == (e.state == Drained):
		return nil
	case held:
		e.epoch.Add(1)
		e.leftAt = now
		return e.enter(nil, StateChange{To: Drained, Reason: "drained"})
	}
	e.streak, e.restEnd, e.heardAt = streak{}, 0, now
	e.failing.Store(false)
	return e.restore(nil, opts, now, "released")
}

func (e *endpoint) isDrained() bool { return e.stateAt(0) == Drained }
