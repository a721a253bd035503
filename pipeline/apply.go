package pipeline

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/check"
)

var errNilStrategy = errors.New("pipeline: the strategy is nil")

// noSettings is the scope of an operation outside any execution. Nothing writes to it.
var noSettings = scope{configs: make([]layerConfig, 1)}

// Apply runs op through one strategy, with no pipeline around it. It serves
// one-line functions such as retry.Do. It does not validate s, and no discard
// function takes op's results.
//
// Inside an execution, s has that one's clock, randomizer, listeners and
// properties. Op starts out repeatable whatever the operation around it has said,
// and [SetRepeatable] inside op applies to both.
func Apply[T any](ctx context.Context, s Strategy[T], op func(context.Context) (T, error)) (value T, err error) {
	switch {
	case ctx == nil:
		return value, errNilContext
	case check.IsNil(s):
		return value, errNilStrategy
	case op == nil:
		return value, errNilOperation
	}
	a := new(struct {
		run[T]
		end layer[T] // has no next layer, so a call goes to op
	})
	f := &a.frame
	f.scope, a.tail = &noSettings, operation[T](op)
	f.follow(ctx)
	if outer := From(ctx); outer.frame != nil {
		_ = outer.Err() // This ends a deadline that is due on a fake clock.
		f.scope = &scope{configs: noSettings.configs, outermost: outer.frame.root(), operation: f}
		f.inherited.Options = outer.settings().Options
		if around := outer.frame.operationFrame(); around.noRepeat.Load()&unsafeToRepeat == 0 {
			f.enclosing = around
		}
	}
	out := a.visit(s, Context{Context: f, frame: f}, &a.end)
	return out.Value, out.Err
}
