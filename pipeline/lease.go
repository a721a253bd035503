package pipeline

import (
	"sync"

	"github.com/holdfast/holdfast/outcome"
)

// Lease keeps what strategies have lent to a call, such as a limiter's permit, for as long as
// the call's result lives on. Put one in a result such as a stream, call Release when that ends
// or is closed, and name it with [Pipeline.WithLease].
//
// The zero Lease is ready to use. It is safe for concurrent use, and must not be copied. A nil
// *Lease keeps nothing.
type Lease struct {
	mu       sync.Mutex
	released bool
	kept     []func()
	// running makes a second Release wait for the first, so that whoever returns from it can
	// count on the permit being back.
	running sync.Mutex
}

// Keep has [Lease.Release] call release. If l is nil or has been released, it calls release at once.
func (l *Lease) Keep(release func()) {
	if release != nil && !l.add(release) {
		release()
	}
}

func (l *Lease) add(release func()) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.released {
		l.kept = append(l.kept, release)
	}
	return !l.released
}

// Release calls each function that was kept, once and in order, even if one of them panics. It may
// be called again, but not by one of those functions, and returns only when they have all run.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	l.running.Lock()
	defer l.running.Unlock()
	l.mu.Lock()
	kept := l.kept
	l.kept, l.released = nil, true
	l.mu.Unlock()
	for i := len(kept) - 1; i >= 0; i-- {
		defer kept[i]()
	}
}

// WithLease returns a copy of p in which a limiter's permit lasts until the [Lease] of the result is
// released. LeaseOf returns that Lease, or nil for a result that is over when it is returned. The
// discard function must release it too; see [Pipeline.WithDiscard].
//
// A function that p already has is asked first. The copy shares the strategies' state with p.
// LeaseOf may be called concurrently, and several times for one result.
func (p *Pipeline[T]) WithLease(leaseOf func(T) *Lease) *Pipeline[T] {
	if !p.built() || leaseOf == nil {
		return p
	}
	s := p.configs[0].settings
	if first, ok := s.leaser.(leaseFunc[T]); ok {
		s.leaser = leaseFunc[T](func(v T) *Lease {
			if l := first(v); l != nil {
				return l
			}
			return leaseOf(v)
		})
	} else {
		s.leaser = leaseFunc[T](leaseOf)
	}
	return p.relink(s, p.layers[0].discard)
}

// LeaseOf returns the [Lease] of o's result, or nil if o has an error or its result does not live on.
// A strategy passes to its Keep what it would otherwise give back when the call returns.
func LeaseOf[T any](ctx Context, o outcome.Outcome[T]) *Lease {
	if o.Err != nil || ctx.frame == nil {
		return nil
	}
	f := ctx.config().leaser
	if f == nil {
		f = ctx.frame.inherited.leaser
	}
	switch f := f.(type) {
	case nil:
		return nil
	case leaseFunc[T]:
		return f(o.Value)
	default:
		return f.leaseOfAny(o.Value)
	}
}

// leaser is a leaseFunc of any result type. A layer may have another type than the pipeline that
// set it, through [Adapt].
type leaser interface{ leaseOfAny(any) *Lease }

type leaseFunc[T any] func(T) *Lease

func (f leaseFunc[T]) leaseOfAny(v any) *Lease {
	if typed, ok := v.(T); ok {
		return f(typed)
	}
	return nil
}
