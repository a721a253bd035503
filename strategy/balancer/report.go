package balancer

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// verdict is what a call says of its endpoint.
type verdict int

const (
	nothing   verdict = iota
	success           // It answered.
	failure           // It is to blame.
	refusal           // The call never reached it.
	abandoned         // The caller left, so all that is known is that it takes longer.
	outOfTime         // The caller's deadline passed, which is a failure or an abandoned call.
)

// report is how one call went. Its times are those of the pool.
type report struct {
	endpoint  *endpoint
	epoch     uint64
	isProbe   bool
	verdict   verdict
	err       error
	busy      bool // the failure may come of too much load
	timed     bool // took is the latency of a good answer
	hint      time.Duration
	now, took time.Duration
}

// verdictOnDeadline blames e for a call that ran out of its caller's time only if that time was
// ample. If e has no latency yet, the pool's serves, and without that a second is ample.
func (e *endpoint) verdictOnDeadline(took, ofPool time.Duration) verdict {
	e.mu.Lock()
	defer e.mu.Unlock()
	ample := time.Second
	if e.latency.samples > 0 {
		ample = 2 * (e.latency.mean + latencyNoise)
	} else if ofPool > 0 {
		ample = 2 * (ofPool + latencyNoise)
	}
	if took >= ample {
		return failure
	}
	return abandoned
}

// judge fills in what an outcome says of its endpoint.
func (s *strategy[T]) judge(ctx pipeline.Context, out outcome.Outcome[T], r *report) {
	kind := pipeline.KindOf(ctx, out)
	r.busy = kind == outcome.KindOverloaded || kind == outcome.KindTimedOut
	switch {
	case kind == outcome.KindRejected:
		r.verdict = refusal
		return
	case kind == outcome.KindCanceled:
		r.verdict = abandoned
		return
	case out.Err != nil && ctx.Err() != nil:
		r.verdict, r.err = outOfTime, out.Err
		return
	}
	failed := kind.IsFault()
	if s.ShouldHandle != nil && !errors.Is(out.Err, outcome.ErrUnknown) { // As in a breaker, its kind decides.
		failed = s.ShouldHandle(predicate.Arguments[T]{Context: ctx, Outcome: out, Attempt: ctx.Attempt()})
	}
	r.err = pipeline.ErrorOf(ctx, out)
	switch {
	case r.err == nil && !failed:
		r.verdict, r.timed = success, true
		return
	case errors.Is(r.err, outcome.ErrRejected) && !failed:
		return // Its hint is not the endpoint's.
	case failed:
		r.verdict = failure
	case kind != outcome.KindCallerFault:
		r.verdict = success
	}
	r.hint, _ = outcome.RetryAfter(r.err)
}
