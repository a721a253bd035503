// Package cache makes one call serve many callers, and serves the last good value through an outage.
//
// A fresh value is returned with no call. Concurrent callers of one key share a call, each with its own deadline.
// If the call fails or is too slow, a stale value is served, and further calls back off. [WithInfo] tells a caller
// which it got.
//
// Put the cache outermost, and cache decoded values: callers and discard functions share them, and
// must not change them. The outcome of an operation that must not be repeated is neither stored nor shared.
package cache

import (
	"cmp"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

var errFailedResult = errors.New("cache: ShouldHandle took the result for a failure")

// New returns a cache strategy. [pipeline.New] reports invalid options.
//
// If the first caller leaves, a shared call starts again, so the others may time out. A call that has run for 30
// seconds takes no new callers. In a shared Store, all operations that return any count as one result type,
// so their keys must differ.
//
// A local rejection is not shared, since it may be the caller's alone. The waiting callers take turns, and the
// first to be admitted serves the rest. After three rejections and 250 ms they all ask at once. They also take
// turns after a call that failed and was refused a retry, but the third such failure is shared as an outage.
//
// When calls would wait for each other, in one cache or several, one of them makes its own call instead.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	s := &strategy[T]{Options: opts, store: opts.Store}
	if s.store == nil {
		s.store = NewStore(StoreDefaults())
	}
	if s.ShouldHandle == nil {
		s.ShouldHandle = predicate.AnyOf(predicate.Faults[T](), predicate.Rejections[T]())
	}
	s.MaxBackoff = cmp.Or(s.MaxBackoff, defaultMaxBackoff)
	return s
}

type strategy[T any] struct {
	Options[T]
	store *Store
}

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	key := s.Key(ctx.AsContext())
	if key == "" || ctx.IsOwnWrite() {
		return next.Call(ctx)
	}
	id := valueID{key: keyed.Bounded(key), variant: variant{s.Namespace, next.ResultType()}}
	e := s.store.get(id)
	value, age, fresh := s.fresh(e)
	if !fresh {
		return (&lookup[T]{strategy: s, ctx: ctx, next: next, id: id}).miss()
	}
	if ttl := s.ttlOf(e); age >= ttl-ttl/5 && s.store.wantsRefresh(e, age) {
		(&lookup[T]{strategy: s, ctx: ctx, next: next, id: id, old: e}).refreshAhead()
	}
	s.announceHit(ctx, e, age)
	return outcome.Outcome[T]{Value: value}
}

func (s *strategy[T]) announceHit(ctx pipeline.Context, e *entry, age time.Duration) {
	if e.renewAfter > 0 {
		dependOn(ctx.Context, e.renewAfter-age)
	}
	s.store.counters.announce(ctx, Info{Source: SourceHit, Age: age})
}

// fresh returns the value and the age of e, which may be nil, and whether it may be served with no call.
func (s *strategy[T]) fresh(e *entry) (value T, age time.Duration, ok bool) {
	if e == nil {
		return value, 0, false
	}
	value, ok = as[T](e.value)
	age = e.age.Elapsed()
	return value, age, ok && age < e.freshFor(s.ttlOf(e))
}

// ttlOf returns how long e is fresh, before jitter.
func (s *strategy[T]) ttlOf(e *entry) time.Duration {
	switch {
	case !e.expires:
		return s.TTL
	case s.Lifetime == nil: // Another strategy has stored it.
		return min(s.TTL, e.lifetime)
	}
	return e.lifetime
}

// staleFor returns how much longer e, which may be nil, can be served stale: 0 or less if it cannot.
func (s *strategy[T]) staleFor(e *entry) time.Duration {
	if e == nil || s.ttlOf(e) == 0 || s.MaxStale == 0 && e.renewAfter == 0 {
		return 0
	}
	if _, ok := as[T](e.value); !ok {
		return 0
	}
	end := min(s.ttlOf(e), forever-s.MaxStale) + s.MaxStale
	if e.expires && !s.StaleAfterLifetime {
		end = min(end, e.lifetime)
	}
	return end - e.age.Elapsed()
}

// as converts v to T. That fails only if an untyped inner layer returned another type.
func as[T any](v any) (T, bool) {
	typed, ok := v.(T)
	return typed, ok || v == nil
}
