package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// Lease is the account of a result that lives on after its call has returned, such as a stream. It
// keeps what strategies have lent to the call, such as a limiter's permit, and tells them when the
// result began to answer and how it ended. Put one in the result, name it with [Pipeline.WithLease],
// and call End or Release when the result ends or is closed.
//
// The zero Lease is ready to use. It is safe for concurrent use, and must not be copied. A nil
// *Lease has ended. Set the fields before the result is returned.
type Lease struct {
	// Context, if set, ends the lease when it is done, for a result that nobody closes.
	Context context.Context
	// NoPermits makes Keep give back at once what it is given.
	NoPermits bool

	mu       sync.Mutex
	ended    bool
	ending   Ending
	watchers []func(Ending)
	unfollow func() bool // nil until Context is followed, which is only once somebody waits for the end
	// running makes a second End wait for the first, so that whoever returns from it can
	// count on the permit being back.
	running sync.Mutex
}

// Ending says how a result that lived on has ended.
type Ending struct {
	// Began is when it began to answer. It is zero if it never did, or if nobody said so.
	Began time.Time
	// Err is nil if it came to its end. It matches [context.Canceled] if its reader left first, and
	// [context.DeadlineExceeded] if it ran out of time.
	Err error
}

// Begin notes when the result began to answer, on the pipeline's clock. Only the first call counts.
func (l *Lease) Begin(at time.Time) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ending.Began.IsZero() && !l.ended {
		l.ending.Began = at
	}
}

// Keep has the end of l call release. If l has ended or keeps no permits, it calls release at once.
func (l *Lease) Keep(release func()) {
	switch {
	case release == nil:
	case l == nil || l.NoPermits:
		release()
	default:
		l.OnEnd(func(Ending) { release() })
	}
}

// OnEnd has the end of l call f. If l has ended, it calls f at once.
func (l *Lease) OnEnd(f func(Ending)) {
	if f == nil {
		return
	}
	if ending, ended := l.watch(f); ended {
		f(ending)
	}
}

// watch adds f to the watchers, unless l has ended.
func (l *Lease) watch(f func(Ending)) (_ Ending, ended bool) {
	if l == nil {
		return Ending{}, true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return l.ending, true
	}
	l.watchers = append(l.watchers, f)
	if l.Context != nil && l.unfollow == nil {
		l.unfollow = context.AfterFunc(l.Context, func() { l.End(l.Context.Err()) })
	}
	return Ending{}, false
}

// Watched reports whether anybody is waiting for the end of l.
func (l *Lease) Watched() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.ended && len(l.watchers) > 0
}

// Release is End with no error.
func (l *Lease) Release() { l.End(nil) }

// End says how the result ended. It calls each function given to Keep and OnEnd, once and in order,
// even if one of them panics. It may be called again, but not by one of those functions, and
// returns only when they have all run. Only the first err counts.
func (l *Lease) End(err error) {
	if l == nil {
		return
	}
	if watched := l.noteEnd(err); !watched {
		return
	}
	l.running.Lock()
	defer l.running.Unlock()
	l.mu.Lock()
	watchers, unfollow, ending := l.watchers, l.unfollow, l.ending
	l.watchers, l.unfollow = []func(Ending){}, nil
	l.mu.Unlock()
	if unfollow != nil {
		unfollow()
	}
	for i := len(watchers) - 1; i >= 0; i-- {
		defer watchers[i](ending)
	}
}

// noteEnd reports whether l has ever had a watcher.
func (l *Lease) noteEnd(err error) (watched bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.ended, l.ending.Err = true, err
	}
	return l.watchers != nil
}

// WithLease returns a copy of p in which strategies find the [Lease] of a result, so that a limiter's
// permit lasts until that ends. LeaseOf returns the Lease, or nil for a result that is over when it is returned. The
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
