package stress

import (
	"context"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/inspect"
)

type operatorKey struct{}

// asOperator returns the context of a command or a load, which belongs to no execution.
func asOperator() context.Context {
	return context.WithValue(context.Background(), operatorKey{}, true)
}

func byOperator(ctx context.Context) bool { return ctx.Value(operatorKey{}) != nil }

// operate holds and releases whatever a snapshot offers, while calls are in flight. It runs only in
// worlds where no hook panics, since it may be the one to deliver a caller's announcement.
func (w *world) operate(d *dice) {
	const longest = 6
	for range 8 {
		w.sleep(nil, d.ticks(0, 6))
		p := w.snapshot().Pipelines[0]
		if strings.Contains(fmt.Sprint(p), secret) {
			w.failf("a snapshot quotes a value")
		}
		commands := []inspect.Command{{Action: inspect.RetriesOff}}
		for _, l := range p.Layers {
			for _, s := range l.States {
				for _, a := range s.Actions {
					commands = append(commands, inspect.Command{Action: a, Layer: l.Name, Key: s.Key})
				}
				if s.Hold != nil {
					commands = append(commands, inspect.Command{Action: inspect.Release, Layer: l.Name, Key: s.Key})
				}
			}
		}
		c := pick(d, commands...)
		if c.For = d.ticks(1, longest); p.Apply(asOperator(), c) == nil { // The target may have gone by now.
			w.meet(string(c.Action))
		}
	}
	w.sleep(nil, (longest+1)*tick) // Every hold expires, so that no timer is left.
}
