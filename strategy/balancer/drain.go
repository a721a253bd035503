package balancer

import (
	"context"
	"errors"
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
		switch {
		case e == nil:
			err = errors.New("the endpoint has just left the pool")
		case c.Action == inspect.Drain && e.status.Load().tier != nil && ed.isLast(e):
			err = errors.New("it is the last endpoint that is not drained, so every call would be refused")
		case c.Action == inspect.Drain:
			ed.setDrained(e, true)
		}
	})
	if err == nil {
		p.command(at, e, c, s.OnStateChange)
		p.announce(at, drained, s.OnStateChange)
	}
	return err
}

func (ed *edit) isLast(e *endpoint) bool {
	return !slices.ContainsFunc(ed.listed, func(other *endpoint) bool { return other != e && other.status.Load().isUsable() })
}

// command begins or ends the hold on e, and keeps e drained for as long as it has one.
func (p *Pool) command(at pipeline.Context, e *endpoint, c inspect.Command, hook func(StateChange)) {
	e.manual.Set(at, c, func() {
		p.announce(at, p.edit(p.now(), func(ed *edit) { ed.setDrained(e, e.manual.Hold() != nil) }), hook)
	})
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
