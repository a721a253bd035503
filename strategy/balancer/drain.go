package balancer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
)

// control drains an endpoint or releases it. A command with no key is for the pool's circuit.
func (s *strategy[T]) control(ctx context.Context, c inspect.Command) error {
	if c.Key == "" && s.outageBreaker != nil {
		return s.outageBreaker.Inspect().Control(ctx, c)
	}
	var (
		p, at = s.Pool, pipeline.From(context.WithoutCancel(ctx))
		e     *endpoint
		err   error
	)
	drained := p.edit(p.now(), func(ed *edit) { // A drain takes effect with its check, or two at once could empty the pool.
		e = find(slices.Concat(ed.listed, ed.absent), c.Key)
		err = ed.check(e, c)
		if err == nil && c.Action == inspect.Drain {
			ed.setDrained(e, true)
		}
	})
	if err != nil {
		return err
	}
	follow := p.follower(at, e, s.OnStateChange)
	err = e.manual.Apply(at, c, follow)
	p.announce(at, drained, s.OnStateChange)
	if err != nil { // Another command has come between.
		follow()
	}
	return err
}

// check returns why c may not be carried out on e, which may be nil.
func (ed *edit) check(e *endpoint, c inspect.Command) error {
	if e == nil {
		return errors.New("the endpoint has just left the pool")
	}
	if err := c.Check(e.manual.Hold()); err != nil {
		return err
	}
	t, status := ed.pool.table.Load(), e.status.Load()
	hasOther := func(fits func(*endpoint) bool) bool {
		return slices.ContainsFunc(ed.listed, func(other *endpoint) bool { return other != e && other.status.Load().isUsable() && fits(other) })
	}
	switch {
	case c.Action != inspect.Drain || !status.isUsable():
	case !hasOther(func(*endpoint) bool { return true }):
		return errors.New("it is the last endpoint that is not drained, so every call would be refused")
	case !c.Confirmed && status.State != Ejected && !hasOther(func(other *endpoint) bool { return t.inspect(other, ed.now).Health == inspect.Healthy }):
		return fmt.Errorf("no other endpoint is serving well, so every call may fail: %w", inspect.ErrUnconfirmed)
	}
	return nil
}

// command begins or ends the hold on e.
func (p *Pool) command(at pipeline.Context, e *endpoint, c inspect.Command, hook func(StateChange)) {
	e.manual.Set(at, c, p.follower(at, e, hook))
}

// follower returns the function that keeps e drained for as long as it has a hold.
func (p *Pool) follower(at pipeline.Context, e *endpoint, hook func(StateChange)) func() {
	return func() {
		p.announce(at, p.edit(p.now(), func(ed *edit) { ed.setDrained(e, e.manual.Hold() != nil) }), hook)
	}
}

func (ed *edit) setDrained(e *endpoint, drained bool) {
	switch {
	case drained == (e.status.Load().State == Drained):
	case drained:
		ed.move(e, StateChange{To: Drained, Reason: "drained"})
	default:
		e.update(func(s *status) { s.restEnd = 0 })
		ed.move(e, StateChange{To: Serving, Reason: "released"})
		ed.absent = slices.DeleteFunc(slices.Clone(ed.absent), func(other *endpoint) bool { return other == e })
	}
}

// find returns the endpoint of that name, or nil.
func find(list []*endpoint, name string) *endpoint {
	if i := slices.IndexFunc(list, func(e *endpoint) bool { return e.name == name }); i >= 0 {
		return list[i]
	}
	return nil
}
