package stress

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

// secret is the text of every result and panic, which no error may quote.
const secret = "s3cret"

// result is a value that must be returned or discarded, once.
type result struct {
	x        *execution
	made     time.Time
	unwanted bool // predicates handle it
	discards int  // guarded by x.mu
	hold     pipeline.Lease

	lease   context.Context // from Outlive
	release context.CancelFunc
	intact  bool // the attempt was still live when Outlive returned
}

func (*result) String() string { return secret }

func resultOf[T any](v T) *result {
	r, _ := any(v).(*result)
	return r
}

func (x *execution) newResult() *result {
	r := &result{x: x, made: x.w.clock.Now(), unwanted: x.percent(25)}
	x.locked(func() { x.results = append(x.results, r) })
	return r
}

// holding returns p, with results that keep their permits if the world has holds.
func holding[T any](w *world, p *pipeline.Pipeline[T]) *pipeline.Pipeline[T] {
	if !w.trait(30, "holds", "no holds") {
		return p
	}
	return p.WithLease(func(v T) *pipeline.Lease {
		if r := resultOf(v); r != nil {
			return &r.hold
		}
		return nil
	})
}

func discard[T any](v T) {
	r := resultOf(v)
	if r == nil { // a waiter's, which settled on an error
		return
	}
	x := r.x
	x.w.meet("discard")
	x.locked(func() { r.discards++ })
	r.hold.Release()
	if !x.w.hedged && x.w.clock.Now().After(r.made) { // a hedge keeps a result while others run
		x.failf("a result was discarded after a sleep")
	}
	if r.lease != nil {
		r.release()
		if !isDone(r.lease) {
			x.failf("a lease is live after its release")
		}
	}
	x.mayAbort("discard")
}

// failure is an error of the dependency. Each is unlike any other.
type failure struct {
	n               int
	permanent, gone bool // a waiter fails on the first, and settles on the second
	standIn         bool // it is not the dependency's, but a fallback's for a rejected call
}

func (f *failure) Error() string { return fmt.Sprint("failure ", f.n) }

func (x *execution) newFailure() error {
	f := &failure{permanent: x.percent(10), gone: x.percent(5)}
	x.locked(func() { f.n, x.failures = len(x.failures), append(x.failures, f) })
	switch {
	case f.permanent:
		return fmt.Errorf("wrapped: %w", retry.Permanent(f))
	case x.percent(20):
		return outcome.WithRetryAfter(f, x.ticks(0, 8))
	}
	return f
}

func (x *execution) operation(ctx context.Context) (*result, error) {
	x.starting(ctx, "the operation")
	if executionOf(ctx) != x {
		x.failf("the operation got the context of another execution")
	}
	x.locked(func() { x.calls, x.running, x.contexts = x.calls+1, x.running+1, append(x.contexts, ctx) })
	defer x.locked(func() { x.running-- })
	if len(x.w.meters) > 0 && x.percent(50) {
		pick(x.dice, x.w.meters...)(ctx, x.dice)
	}
	if x.percent(2) {
		pipeline.SetRepeatable(ctx, false)
	}
	switch x.between(1, 10) {
	case 1, 2, 3:
		return x.outlive(ctx)
	case 4:
		x.w.meet("inner execution")
		return x.w.inner.Execute(ctx, func(ctx context.Context) (*result, error) { return x.work(ctx, ctx) })
	case 5:
		if x.w.fake == nil { // whose own contexts block in Err
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			return x.work(child, ctx)
		}
	}
	return x.work(ctx, ctx)
}

func (x *execution) outlive(attempt context.Context) (*result, error) {
	var leased context.Context
	kept := false
	defer func() {
		if !kept && !isDone(leased) {
			x.failf("the lease of a call that failed is live")
		}
	}()
	r, err := pipeline.Outlive(attempt, func(ctx context.Context, release context.CancelFunc) (*result, error) {
		leased = ctx
		r, err := x.work(ctx, attempt)
		if err == nil {
			r.lease, r.release = ctx, release
		} else if isDone(ctx) {
			x.w.meet("lease cut short")
		}
		return r, err
	})
	if kept = err == nil; kept {
		// A deadline of this very instant may end the lease and not yet the attempt.
		deadline, ok := attempt.Deadline()
		r.intact = pipeline.From(attempt).Err() == nil && (!ok || deadline.After(r.made))
	}
	return r, err
}

// work stands in for the dependency. It waits on ctx, which must end with attempt.
func (x *execution) work(ctx, attempt context.Context) (*result, error) {
	latency := pick(x.dice, 0, 0, x.ticks(1, 4), x.ticks(1, 4), x.ticks(1, 20))
	switch {
	case latency == 0:
	case x.percent(20):
		x.w.sleep(nil, latency)
		x.locked(func() { x.busyUntil = x.w.clock.Now() })
		// Nobody has waited on ctx, so it may have no timer, and must know all the same.
		if x.percent(50) && x.overdue(attempt) {
			if pipeline.From(ctx).Err() == nil {
				x.failf("a context that ended unobserved has no error")
			} else if x.percent(50) {
				return nil, x.interrupted(ctx, attempt)
			}
		}
	default:
		finished := x.w.sleep(ctx.Done(), latency)
		if x.overdue(attempt) {
			x.failf("the operation's context did not end on time")
		}
		if !finished && x.percent(90) {
			return nil, x.interrupted(ctx, attempt)
		}
	}
	if x.percent(2) {
		x.stop(true)
	}
	x.mayAbort("operation")
	if x.percent(x.w.failRate) {
		return nil, x.newFailure()
	}
	return x.newResult(), nil
}

// interrupted returns one of the errors that operations make of a done context.
func (x *execution) interrupted(ctx, attempt context.Context) error {
	err := ctx.Err()
	deadline, ok := attempt.Deadline()
	if errors.Is(err, context.DeadlineExceeded) {
		if !ok || x.w.clock.Now().Before(deadline) {
			x.failf("a context expired before its deadline")
		}
	} else {
		x.locked(func() {
			if !x.w.hedged && x.stoppedAt.IsZero() {
				x.failf("a context that nobody cancelled reports %v", err)
			}
		})
	}
	switch x.between(1, 4) {
	case 1:
		return context.Cause(ctx)
	case 2:
		return x.newFailure() // in other words, as gRPC does
	}
	return err
}
