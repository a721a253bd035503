package pipeline

import "context"

// Context returns ctx with p's clock, randomizer, listeners and classifier, and runs nothing. It serves
// code that schedules executions of p, and so must wait and report between them. Do not start those
// executions with the result, since it would hide from them any execution that ctx is in.
func (p *Pipeline[T]) Context(ctx context.Context) Context {
	if !p.built() || ctx == nil {
		return From(ctx)
	}
	f := &frame{scope: &p.inForce().scope}
	f.follow(ctx)
	return Context{Context: f, frame: f}
}
