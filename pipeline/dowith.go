package pipeline

import (
	"context"
	"errors"
)

var errNilStrategy = errors.New("pipeline: the strategy is nil")

// noSettings is the scope of an operation and one layer, outside any execution. Nothing writes to it.
var noSettings = scope{configs: make([]layerConfig, 2)}

// DoWith is [Do] for one strategy, with no pipeline around it. It serves
// one-line functions such as retry.Do. It does not validate s, and no discard
// function takes op's results.
//
// Inside an execution, s has that one's clock, randomizer, listeners and
// properties. Op starts out repeatable whatever the operation around it has said.
func DoWith[R any](ctx context.Context, s Strategy[any], op func(context.Context) (R, error)) (value R, err error) {
	switch {
	case ctx == nil:
		return value, errNilContext
	case s == nil:
		return value, errNilStrategy
	case op == nil:
		return value, errNilOperation
	}
	r := &run[any]{tail: typedOperation[R](keepingCursors(op))}
	f := &r.frame
	f.scope = &noSettings
	f.follow(ctx)
	if outer := From(ctx); outer.frame != nil {
		_ = outer.Err() // This ends a deadline that is due on a fake clock.
		f.scope = &scope{configs: noSettings.configs, outermost: outer.frame.root(), operation: f}
		f.inherited.Options = outer.settings().Options
		f.beginAt(outer)
	}
	const visit = 1 // There is no other in this frame.
	out := s.Execute(Context{Context: f, frame: f, at: 1}, Next[any]{run: r, visit: visit})
	if log := f.reached.Load(); log != nil {
		out.Err = log.endVisit(visit, out.Err)
	}
	typed, _ := narrow[R](out)
	return typed.Value, typed.Err
}
