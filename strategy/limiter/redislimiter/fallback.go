package redislimiter

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// fallBack decides a call that Redis could not.
func (l *Limiter) fallBack(ctx pipeline.Context, s *settings, c call) (limiter.Permit, error) {
	if s.Fallback == Reject {
		return limiter.Permit{}, outcome.WithRetryAfter(ErrUnavailable, l.health.untilProbe(&s.Options, c.key))
	}
	var permit limiter.Permit
	if s.Fallback == LocalShare {
		var err error
		permit, err = l.takeShare(ctx, s, c)
		if err != nil {
			return limiter.Permit{}, err
		}
	}
	l.unsettled.add(c.key, c.cost, max(s.MaxKeys, 1))
	return permit.WithRefund(func() { l.unsettled.remove(c.key, c.cost) }), nil
}

// takeShare takes the cost of c from the local share. A call that is larger than the
// share's burst waits for all of that burst, and leaves the rest as a debt.
func (l *Limiter) takeShare(ctx pipeline.Context, s *settings, c call) (limiter.Permit, error) {
	debt := max(c.cost-s.share().Burst, 0)
	permit, err := l.local.Acquire(forShare(ctx, call{key: c.key, cost: c.cost - debt}))
	if errors.Is(err, limiter.ErrCostAboveBurst) {
		// New options have just lowered the share, which must not stop a retry.
		err = outcome.WithRetryAfter(limiter.ErrRateLimited, s.Timeout)
	}
	if err != nil {
		return limiter.Permit{}, err
	}
	bare := forShare(pipeline.Context{}, c) // Ctx may carry the charge of an outer call, with another key.
	l.local.Settle(bare, 0, debt)
	return permit.WithRefund(func() { l.local.Settle(bare, debt, 0) }), nil
}

type shareKey struct{}

// forShare returns a context that gives the local share the key and the cost of c, so
// that the user's functions run once for a call.
func forShare(ctx pipeline.Context, c call) pipeline.Context {
	return ctx.WithContext(context.WithValue(ctx, shareKey{}, c))
}

// localOptions are those of the local share, which takes contexts from [forShare].
func (o Options) localOptions() limiter.RateOptions {
	callOf := func(ctx context.Context) call {
		c, _ := ctx.Value(shareKey{}).(call)
		return c
	}
	r := o.share()
	r.Cost = func(ctx context.Context) int { return callOf(ctx).cost }
	if o.Key != nil {
		r.Key = func(ctx context.Context) string { return callOf(ctx).key }
	}
	return r
}
