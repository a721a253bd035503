package stress

import (
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
)

// borrowing gives an execution a result of its own for each that a cache shares, once it has checked
// that one. The rule that a result has one owner can then be held everywhere else.
type borrowing[T any] struct {
	pipeline.Strategy[T]
	n    *node
	opts cache.Options[T]
}

// cacheKey is empty for some executions, which pass the cache by.
func cacheKey(x *execution) string { return []string{"", "a", "b", "c"}[x.id%4] }

func (b borrowing[T]) Inspect() inspect.Details { return pipeline.Inspect(b.Strategy) }

func (b borrowing[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	x := executionOf(ctx)
	watched, read := cache.WithInfo(ctx.Context)
	out := b.Strategy.Execute(ctx.WithContext(watched), next)
	if errors.Is(out.Err, cache.ErrNotShareable) {
		x.locked(func() { x.refusedHeld = true })
	}
	r, info := resultOf(out.Value), read()
	if cacheKey(x) == "" || info.Source == cache.SourceMiss || out.Err != nil || r == nil {
		return out
	}
	x.w.meet(fmt.Sprint("cache ", info.Source))
	switch {
	case cacheKey(r.x) != cacheKey(x):
		x.failf("%s gave the value of another key", b.n.name)
	case info.Source == cache.SourceHit && info.Age >= b.opts.TTL, info.Age > b.opts.TTL+b.opts.MaxStale:
		x.failf("%s gave a %s value of age %v", b.n.name, info.Source, info.Age)
	case (info.Source == cache.SourceStale) != (info.Err != nil):
		x.failf("%s gave a %s value with the error %v", b.n.name, info.Source, info.Err)
	}
	return outcome.Outcome[T]{Value: any(x.newResult()).(T)}
}
