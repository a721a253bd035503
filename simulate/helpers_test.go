package simulate

import (
	"context"
	"testing"
	"time"
)

// steady is ten seconds of 100 evenly spaced requests a second, which take 10 ms.
func steady(faults ...Fault) World {
	return World{Duration: 10 * second, Server: calls(10 * ms), Callers: []Callers{{Rate: 100, Even: true}}, Faults: faults}
}

func bare(t *testing.T, w World) Result {
	t.Helper()
	return Measure(t, w, "bare call", Bare)
}

func stateless(e ExecuteFunc) Client { return func(Setup) (ExecuteFunc, error) { return e, nil } }

// trying makes up to n attempts, with a pause between them.
func trying(n int, pause time.Duration) Client {
	return stateless(func(ctx context.Context, op func(context.Context) error) error {
		err := op(ctx)
		for made := 1; err != nil && made < n && ctx.Err() == nil; made++ {
			time.Sleep(pause)
			err = op(ctx)
		}
		return err
	})
}
