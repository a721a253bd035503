package limiter

import "github.com/holdfast/holdfast/pipeline"

// acquire asks l for a permit that stays in this package. It fills in the zero permit, which is
// too large to return cheaply. The cases are concrete types, so that a user's type which embeds
// a built-in limiter has its own Acquire called.
func acquire(ctx pipeline.Context, l Limiter, permit *Permit) (err error) {
	switch l := l.(type) {
	case *Adaptive:
		return l.acquire(ctx, permit)
	case *Concurrency:
		return l.acquire(ctx, permit)
	case *Rate:
		return l.acquire(ctx, permit)
	case *all:
		return l.acquire(ctx, permit)
	}
	*permit, err = l.Acquire(ctx)
	return err
}

// acquireForUser is the Acquire method of each built-in limiter.
func acquireForUser(ctx pipeline.Context, l Limiter) (permit Permit, err error) {
	if err = acquire(ctx, l, &permit); err == nil {
		permit.guard()
	}
	return permit, err
}
