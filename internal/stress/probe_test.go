package stress

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// visit is one call of a strategy, as the probes on either side of it saw it.
// Probes leave the context alone, since the pipeline saves allocations by its type.
type visit struct {
	began    time.Time
	deadline time.Time // of the strategy's context, or zero
	// overlapped says that a hedge ran two visits at once, whose calls cannot be told apart.
	overlapped bool
	inner      []outcome.Outcome[*result] // in the order of their ends
}

// outside is the probe that calls n's strategy.
func outside[T any](n *node) pipeline.Strategy[T] {
	return pipeline.StrategyFunc[T](func(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
		x, v := executionOf(ctx.Context), &visit{began: n.w.clock.Now()}
		v.deadline, _ = ctx.Deadline()
		x.locked(func() {
			if x.visits == nil {
				x.visits = make(map[*node][]*visit)
			}
			for _, other := range x.visits[n] {
				other.overlapped, v.overlapped = true, true
				x.counts[count{n.name, "overlap"}]++
			}
			x.visits[n] = append(x.visits[n], v)
			x.counts[count{n.name, "visit"}]++
			x.running++
		})
		defer x.locked(func() {
			x.visits[n] = slices.DeleteFunc(x.visits[n], func(other *visit) bool { return other == v })
			x.running--
		})
		out := next.Call(ctx)
		x.locked(func() {
			if !v.overlapped {
				x.checkVisit(n, v, outcome.Of(resultOf(out.Value), out.Err))
			}
		})
		return out
	})
}

// inside is the probe that n's strategy calls.
func inside[T any](n *node) pipeline.Strategy[T] {
	return pipeline.StrategyFunc[T](func(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
		x := executionOf(ctx.Context)
		x.count(n.name, "call")
		n.w.meet(n.traits...)
		if n.repeat != "" && ctx.Attempt() > 0 {
			x.starting(ctx, "a repeat of "+n.name)
			x.count(n.name, "repeat")
			n.repeats.Add(1)
		}
		n.calls.Add(1)
		inFlight := n.inFlight.Add(1)
		defer n.inFlight.Add(-1)
		if n.allows != nil && !n.allows(inFlight) {
			x.failf("%s passed its limit, with %d calls in flight", n.name, inFlight)
		}
		x.locked(func() {
			if open := x.visits[n]; len(open) == 1 {
				x.checkDeadline(ctx, n, open[0])
				if n.allows != nil && n.w.clock.Now().After(open[0].began) {
					n.w.meet("queued at " + n.kind)
				}
			}
		})
		out := next.Call(ctx)
		x.locked(func() {
			for _, v := range x.visits[n] {
				v.inner = append(v.inner, outcome.Of(resultOf(out.Value), out.Err))
			}
		})
		return out
	})
}

// checkDeadline vouches for the deadline that n passes on, which other checks trust.
func (x *execution) checkDeadline(ctx context.Context, n *node, v *visit) {
	want := v.deadline
	if own := v.began.Add(n.timeout); n.timeout > 0 && (want.IsZero() || own.Before(want)) {
		want = own
	}
	got, ok := ctx.Deadline()
	if !want.IsZero() && (!ok || got.After(want) || n.timeout > 0 && got.Before(want)) {
		x.failf("%s passed on the deadline %v, want %v", n.name, got.Sub(n.w.began), want.Sub(n.w.began))
	}
}

// checkVisit compares what a strategy returned with what it got. The caller holds x.mu.
func (x *execution) checkVisit(n *node, v *visit, out outcome.Outcome[*result]) {
	if len(v.inner) == 0 {
		if holds[*outcome.CanceledError](out.Err) {
			x.counts[count{n.name, "gave up"}]++
		}
		return
	}
	if n.maxCalls > 0 && len(v.inner) > n.maxCalls {
		x.failf("%s made %d calls, and may make %d", n.name, len(v.inner), n.maxCalls)
	}
	// A stack's hedge may drop a success for a winner that the layers around it refuse.
	if out.Err == nil || n.hedges && n.ownErrors {
		return
	}
	if x.refusedHeld {
		return
	}
	for _, in := range v.inner {
		if in.Err == nil && in.Value != nil && !in.Value.unwanted {
			x.failf("%s turned a success into: %v", n.name, out.Err)
		}
	}
	if n.ownErrors {
		return
	}
	if n.hedges { // its last call to end may be a loser that it cancelled
		if !slices.ContainsFunc(v.inner, func(in outcome.Outcome[*result]) bool { return x.keeps(out.Err, in.Err) }) {
			x.failf("%s lost every failure of %v in: %v", n.name, v.inner, out.Err)
		}
		answered, failed := false, false
		for _, in := range v.inner {
			answered = answered || isAnswer(in.Err)
			failed = failed || holds[*failure](in.Err)
		}
		if failed && !answered && !holds[*failure](out.Err) {
			x.failf("%s hid the failures of %v behind: %v", n.name, v.inner, out.Err)
		}
		return
	}
	last := v.inner[len(v.inner)-1].Err
	if f, ok := errors.AsType[*failure](last); ok && f.standIn && n.maxCalls > 1 && n.repeat == "" && errors.Is(out.Err, outcome.ErrRejected) {
		return // a retry in this stack met a later rejection, and keeps only what reached the dependency
	}
	if !x.keeps(out.Err, last) {
		x.failf("%s lost the last failure, %q, in: %v", n.name, last, out.Err)
	}
	if n.repeat != "" && len(v.inner) > 1 && bareCancellation(last) {
		if before := v.inner[len(v.inner)-2].Err; !x.keeps(out.Err, before) {
			x.failf("%s lost the failure before a cancellation, %q, in: %v", n.name, before, out.Err)
		}
	}
}

// keeps reports whether err matches each failure of the dependency that inner does.
func (x *execution) keeps(err, inner error) bool {
	return !slices.ContainsFunc(x.failures, func(f *failure) bool { return errors.Is(inner, f) && !errors.Is(err, f) })
}

// isAnswer reports whether a hedge may take err for its last failure, in place of
// one that a rejection or a cancellation wraps. An inner timeout is one, for example.
func isAnswer(err error) bool {
	if errors.Is(err, outcome.ErrRejected) {
		return false
	}
	c, ok := errors.AsType[*outcome.CanceledError](err)
	return !errors.Is(err, context.Canceled) && !errors.Is(err, outcome.ErrDrained) || ok && c.Last != nil && !holds[*failure](err)
}

// bareCancellation reports whether err says only that the caller cancelled.
func bareCancellation(err error) bool {
	if c, ok := err.(*outcome.CanceledError); ok && c.Last == nil { //nolint:errorlint // a wrapper says more
		err = c.Err
	}
	return err == context.Canceled || err == errStop || err == outcome.ErrDrained //nolint:errorlint // likewise
}
