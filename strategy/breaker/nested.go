package breaker

import (
	"context"
	"sync/atomic"

	"github.com/holdfast/holdfast/pipeline"
)

// probeKey finds an *atomic.Bool, which is true while the circuit's probe is running.
type probeKey struct{ circuit *Circuit }

// asProbe returns the context for a probe, and the function to call when that has ended.
func (c *Circuit) asProbe(ctx pipeline.Context) (_ pipeline.Context, end func()) {
	running := new(atomic.Bool)
	running.Store(true)
	return ctx.WithContext(context.WithValue(ctx.Context, probeKey{c}, running)), func() { running.Store(false) }
}

// insideProbe reports whether c's own probe is making this call. If that were refused, no probe could succeed.
func (c *Circuit) insideProbe(ctx pipeline.Context) bool {
	running, ok := ctx.Value(probeKey{c}).(*atomic.Bool)
	return ok && running.Load()
}
