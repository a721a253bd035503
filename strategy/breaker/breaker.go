// Package breaker stops calling a dependency that is failing, to let it recover.
//
// A closed circuit passes calls and counts their outcomes. When too many fail it
// opens, and rejects calls with an [*OpenError] for the length of a break. Then
// it is half open: one call passes as a probe, and closes or opens it again.
//
// The failures of one [pipeline.Route] are not held against another. A route that has not failed may probe an
// open circuit at once, and one that keeps failing while others are served is cut off alone.
//
// Start from [Defaults]. To read, control or share the state, set a [Circuit] in
// the options; for a circuit per host or shard, set [Circuits].
package breaker

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// New returns a breaker strategy. [pipeline.New] reports invalid options.
//
// If a probe is cancelled or panics, the next call is the probe. If it hangs for the length of a
// break, another is admitted. A call whose context ends while it waits for the circuit gets an error
// that matches both the context's error and the rejection.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	if opts.Circuit == nil && opts.Circuits == nil {
		opts.Circuit = new(Circuit)
	}
	return &strategy[T]{opts}
}

type strategy[T any] struct{ Options[T] }

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	// A deadline that ran out before the call must not count against the dependency.
	if err := loop.NotStarted(ctx, nil); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	var call callInfo
	call.ctx, call.hook, call.dryRun, call.patience = ctx, s.OnStateChange, s.DryRun, s.RejectionDelay
	c := s.Circuit
	if s.Circuits != nil {
		call.key, call.keys = s.Circuits.keyOf(ctx), &s.Circuits.table.Keys
		e := s.Circuits.use(call.key)
		if e == nil { // A circuit that it shared could refuse the call for another key's failures.
			return next.Call(ctx)
		}
		defer e.Done()
		e.Follow(ctx)
		c = &e.State
	}
	var (
		admitted admission
		held     loop.Held[T]
	)
	defer func() {
		if admitted.probe > 0 {
			c.endProbe(admitted)
		}
		if held.Owned() { // A hook has panicked.
			held.Discard(next)
		}
	}()

	if err := s.beforeCall(c, &call, &admitted); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	if admitted.period == nil { // A dry run would have refused the call, or it is part of a probe, so it must not count.
		return next.Call(ctx)
	}
	var watch clock.Stopwatch
	if s.SlowCallDuration > 0 || s.RejectionDelay > 0 || hasDeadline(ctx) {
		watch = clock.Start(ctx.Clock())
	}
	if admitted.probe > 0 {
		var end func()
		ctx, end = c.asProbe(ctx)
		defer end()
	}
	held.Call(ctx, next)
	s.afterCall(c, &call, &admitted, held.Outcome, watch)
	return held.Take()
}

func hasDeadline(ctx pipeline.Context) bool {
	_, ok := ctx.Deadline()
	return ok
}

// beforeCall gets the call admitted, after a wait if the options allow one. It sets
// admitted before any hook runs, so that a panic there loses no probe.
func (s *strategy[T]) beforeCall(c *Circuit, call *callInfo, admitted *admission) error {
	if refused := c.admit(call, admitted); refused != nil || call.madeChange {
		if err := s.wait(c, call, admitted, refused); err != nil {
			return err
		}
	}
	if admitted.period != nil {
		admitted.successesBefore = admitted.period.begin(s.ConsecutiveFailures > 0)
	}
	return nil
}

// afterCall counts a call, and opens or closes the circuit if that decides it.
func (s *strategy[T]) afterCall(c *Circuit, call *callInfo, a *admission, out outcome.Outcome[T], watch clock.Stopwatch) {
	slow := s.SlowCallDuration > 0 && watch.Elapsed() >= s.SlowCallDuration
	failed, counts := s.judge(call.ctx, out)
	if !counts {
		return
	}
	p := a.period
	if !failed {
		s.noteAnswer(c, call.ctx, *a, watch, slow)
	}
	switch good := !failed && !slow; {
	case a.probe == 0 && s.IgnoreRetries && call.ctx.Attempt() > 0:
	case a.probe == 0 && good:
		p.addGood(p.watch, s.window())
	case good:
		c.countGoodProbe(call, *a, s.SuccessThreshold)
	default:
		s.countBad(c, call, *a, out, failure{took: watch.Elapsed(), byDeadline: out.Err != nil && call.ctx.Err() != nil, slow: slow}, failed)
	}
	call.deliver(c)
}

// noteAnswer records a call that did not fail, even if it is a retry that is otherwise ignored.
func (s *strategy[T]) noteAnswer(c *Circuit, ctx pipeline.Context, a admission, watch clock.Stopwatch, slow bool) {
	a.period.endRun(a.period.watch, s.MaxConsecutiveFailures > 0)
	c.routeAnswered(ctx, a, slow)
	if s.RejectionDelay > 0 {
		c.noteSuccess(watch.Elapsed(), s.RejectionDelay/2)
	}
}

// countBad counts a call that failed or was slow. That may open the circuit, or cut off the call's route.
func (s *strategy[T]) countBad(c *Circuit, call *callInfo, a admission, out outcome.Outcome[T], f failure, failed bool) {
	ctx, p := call.ctx, a.period
	var run routeRun
	if failed {
		run = c.routeFailed(ctx, a, f)
	}
	if !c.isCounting(p) {
		return
	}
	f.reason = "a probe failed"
	if a.probe == 0 {
		f.reason = s.whyTrips(p, p.addBad(p.watch.Elapsed(), s.window(), a.successesBefore, failed, f.slow))
	}
	switch {
	case f.reason != "":
		f.err = pipeline.ErrorOf(ctx, out)
		c.open(call, a, s.breakDuration(ctx, out, a.failedProbes()), f)
	case s.cutsOff(run):
		c.cutOff(ctx, max(s.BreakDuration, s.MaxBreakDuration))
	}
}

// judge says whether a call failed, and whether it tells anything of the dependency.
func (s *strategy[T]) judge(ctx pipeline.Context, out outcome.Outcome[T]) (failed, counts bool) {
	kind := pipeline.KindOf(ctx, out)
	if (out.Err != nil || kind == outcome.KindCanceled) && ctx.Err() != nil {
		return kind == outcome.KindTimedOut, kind == outcome.KindTimedOut
	}
	failed = kind.IsFault()
	if s.ShouldHandle != nil && !errors.Is(out.Err, outcome.ErrUnknown) { // A predicate that declines to repeat a write does not call it healthy.
		failed = s.ShouldHandle(predicate.Arguments[T]{Context: ctx, Outcome: out, Attempt: ctx.Attempt()})
	}
	if out.Err == nil {
		return failed, failed || kind != outcome.KindRejected
	}
	// A rejection is no sign of health, even if it followed a real call.
	return failed, failed || kind != outcome.KindRejected && kind != outcome.KindCanceled && !errors.Is(out.Err, outcome.ErrRejected)
}

// whyTrips says on what evidence the circuit must open, or returns "" if it stays closed.
func (s *strategy[T]) whyTrips(p *period, sum totals) string {
	reached := func(n int64, ratio float64) bool {
		return ratio > 0 && sum.calls >= int64(s.fewestCalls()) && float64(n)/float64(sum.calls) >= ratio
	}
	switch {
	case reached(sum.failed, s.FailureRatio):
		return fmt.Sprintf("%d of %s failed (FailureRatio is %v)", sum.failed, s.window().describe(sum.calls), s.FailureRatio)
	case reached(sum.slow, s.SlowCallRatio):
		return fmt.Sprintf("%d of %s took %v or more (SlowCallRatio is %v)", sum.slow, s.window().describe(sum.calls), s.SlowCallDuration, s.SlowCallRatio)
	case s.runIsTooLong(p, sum):
		return fmt.Sprintf("%s failed (ConsecutiveFailures is %d)", options.Plural(sum.run, "call", "calls in a row"), s.ConsecutiveFailures)
	}
	return ""
}

// dueShare is the number of successes that a run must have missed, as a share of ConsecutiveFailures. It is
// below 1 so that it does not delay the opening when all the usual calls fail.
const dueShare = 2.0 / 3

// runIsTooLong reports whether the failures in a row show an outage.
func (s *strategy[T]) runIsTooLong(p *period, sum totals) bool {
	if s.ConsecutiveFailures == 0 {
		return false
	}
	most := s.longestRun()
	doubled := math.Ldexp(float64(s.ConsecutiveFailures), p.doublingsLeft())
	if !s.isRunOf(min(doubled, most), sum.run, sum.runLasted) {
		return false
	}
	// A flood of calls that always fail makes long runs between the successes of the rest.
	due := dueShare * float64(s.ConsecutiveFailures) * float64(p.gap.Load())
	return float64(sum.run) >= most || float64(sum.runLasted) >= min(due, s.spanOf(most))
}

// cutsOff reports whether a route has failed for so long, while others were served, that its calls are hopeless.
// With MaxWait they would wait, and keep workers from the routes that do work.
func (s *strategy[T]) cutsOff(run routeRun) bool {
	switch {
	case !run.alone || s.MaxWait > 0:
		return false
	case s.ConsecutiveFailures > 0:
		return s.isRunOf(s.longestRun(), int64(run.failures), run.began.Elapsed())
	}
	return s.FailureRatio > 0 && run.failures >= s.fewestCalls()
}

// longestRun returns the most failures in a row that the breaker ever asks for.
func (s *strategy[T]) longestRun() float64 {
	return float64(max(s.ConsecutiveFailures, s.MaxConsecutiveFailures))
}

// spanOf returns the nanoseconds that a run of n failures must last.
func (s *strategy[T]) spanOf(n float64) float64 {
	return n / float64(s.ConsecutiveFailures) * float64(s.ConsecutiveDuration)
}

func (s *strategy[T]) isRunOf(n float64, failures int64, lasted time.Duration) bool {
	return float64(failures) >= n && float64(lasted) >= s.spanOf(n)
}

func (s *strategy[T]) breakDuration(ctx pipeline.Context, out outcome.Outcome[T], failedProbes int) time.Duration {
	computed := min(backoff.Exponential(s.BreakDuration, failedProbes), max(s.BreakDuration, s.MaxBreakDuration))
	if s.BreakDurationGenerator != nil {
		args := predicate.Arguments[T]{Context: ctx, Outcome: out, Attempt: failedProbes, Delay: computed}
		if d, ok := s.BreakDurationGenerator(args); ok && d > 0 {
			return d
		}
	}
	return computed
}
