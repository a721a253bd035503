package resilientsql

import (
	"context"
	"sync/atomic"
)

// workKey holds an *atomic.Bool, which is true until the work of a transaction has returned.
type workKey struct{}

// runWork calls work with a context for which [inWork] is true meanwhile.
func runWork[T any](ctx context.Context, tx T, work func(context.Context, T) error) error {
	running := new(atomic.Bool)
	running.Store(true)
	defer running.Store(false)
	return work(context.WithValue(ctx, workKey{}, running), tx)
}

// inWork reports whether ctx belongs to the work of a transaction that is still open.
func inWork(ctx context.Context) bool {
	running, ok := ctx.Value(workKey{}).(*atomic.Bool)
	return ok && running.Load()
}
