package stress

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/chaos"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

// check holds a finished execution to the rules. The caller holds x.mu.
func (x *execution) check(e ending) {
	x.checkEnding(e)
	x.checkOwners(e)
	x.checkPromptness()
	x.checkEvents(e)
	if e.err != nil {
		x.checkError(e.err)
	}
	if x.calls > x.w.maxCalls {
		x.failf("%d calls, but the stack allows %d", x.calls, x.w.maxCalls)
	}
	for _, ctx := range x.contexts {
		if ctx.Done() != x.ctx.Done() && !isDone(ctx) {
			x.failf("a child context outlived Execute")
		}
	}
}

// checkEnding accepts any one of several panics, as Go itself keeps only one.
func (x *execution) checkEnding(e ending) {
	p, _ := e.panicked.(*thrown)
	switch {
	case e.returned:
		if len(x.panics) > 0 || x.exited {
			x.failf("a panic or Goexit did not reach the caller")
		}
		if e.err == nil && e.value != nil {
			x.w.meet(map[bool]string{false: "ended in success", true: "ended in handled result"}[e.value.unwanted])
		}
		return
	case e.panicked == nil:
		if x.w.meet("ended in Goexit"); !x.exited {
			x.failf("the caller's goroutine exited for no reason")
		}
	case p == nil || !p.stray && !slices.Contains(x.panics, p):
		x.failf("the caller got a panic that its execution did not raise: %v", e.panicked)
	default:
		x.w.meet("ended in panic")
	}
	x.w.aborted.Add(1)
}

func (x *execution) checkOwners(e ending) {
	if e.value != nil && e.value.x != x {
		x.failf("the caller got the result of another execution")
	}
	for _, r := range x.results {
		if r == e.value && r.discards > 0 {
			x.failf("a result was both returned and discarded")
		} else if r != e.value && r.discards != 1 {
			x.failf("a result that was not returned was discarded %d times", r.discards)
		}
	}
}

// checkPromptness allows a caller who gave up to wait only for calls that ignore it.
func (x *execution) checkPromptness() {
	end, ok := x.ctx.Deadline()
	if !ok {
		end = x.stoppedAt
	}
	if now := x.w.clock.Now(); !end.IsZero() && now.After(end) && now.After(x.busyUntil) {
		x.failf("Execute returned %v after its context ended", now.Sub(end))
	}
}

func (x *execution) checkError(err error) {
	if strings.Contains(err.Error(), secret) {
		x.failf("an error quotes a value: %v", err)
	}
	canceled := errors.Is(err, context.Canceled)
	if canceled && x.stoppedAt.IsZero() {
		x.failf("nobody cancelled, but the error matches context.Canceled: %v", err)
	}
	if canceled && holds[*outcome.CanceledError](err) && !errors.Is(err, errStop) {
		x.failf("the error lost the cause of the cancellation: %v", err)
	}
	f, failed := errors.AsType[*failure](err)
	known := false
	for what, matches := range map[string]bool{
		"failure":           failed,
		"permanent failure": failed && f.permanent,
		"cancellation":      canceled || errors.Is(err, errStop),
		"drain":             errors.Is(err, outcome.ErrDrained) && !x.drainedAt.IsZero(),
		"deadline":          errors.Is(err, context.DeadlineExceeded),
		"timeout":           holds[*outcome.TimeoutError](err),
		"open circuit":      holds[*breaker.OpenError](err),
		"full limiter":      errors.Is(err, limiter.ErrAtCapacity),
		"rate limit":        errors.Is(err, limiter.ErrRateLimited),
		"cost above burst":  errors.Is(err, limiter.ErrCostAboveBurst),
		"held result":       errors.Is(err, cache.ErrNotShareable),
		"empty budget":      errors.Is(err, budget.ErrExhausted),
		"max elapsed":       errors.Is(err, retry.ErrMaxElapsed),
		"injected fault":    errors.Is(err, chaos.ErrInjected),
		"failed wait":       holds[*waiter.FailedError](err),
		"spent polls":       holds[*waiter.MaxAttemptsExceededError](err),
		"spent wait":        holds[*waiter.MaxWaitExceededError](err),
	} {
		if matches {
			known = true
			x.w.meet("ended in " + what)
		}
	}
	if !known {
		x.failf("the error matches no reason: %v", err)
	}
}

func holds[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func (x *execution) checkEvents(e ending) {
	if p, ok := e.panicked.(*thrown); x.disturbed || ok && p.stray {
		return // an event may have gone unheard
	}
	for c, n := range x.counts {
		if ends := x.counts[count{c.source, telemetry.PipelineExecuted}]; c.what == telemetry.PipelineExecuting && n != ends {
			x.failf("pipeline %s reported %d starts and %d ends", c.source, n, ends)
		}
	}
	if x.w.listening {
		if n := x.counts[count{"root", telemetry.PipelineExecuted}]; n != 1 {
			x.failf("PipelineExecuted was reported %d times", n)
		}
		if e.returned && !errors.Is(x.reported, e.err) || !e.returned && x.reported == nil {
			x.failf("PipelineExecuted has the error %v, and the caller %v", x.reported, e.err)
		}
	}
	for _, n := range x.w.nodes {
		if n.heard && e.returned {
			x.checkEventsOf(n)
		}
	}
}

func (x *execution) checkEventsOf(n *node) {
	of := func(what string) int { return x.counts[count{n.name, what}] }
	for _, event := range n.hooked {
		if of(event) != of("hook "+event) {
			x.failf("%s reported %s %d times, and ran its hook %d times", n.name, event, of(event), of("hook "+event))
		}
	}
	if !x.w.probed {
		return
	}
	if n.repeat != "" {
		if of(telemetry.ExecutionAttempt) != of("call") {
			x.failf("%s reported %d attempts of %d", n.name, of(telemetry.ExecutionAttempt), of("call"))
		}
		// In each visit, the last repeat that is announced may never start.
		if unused := of(n.repeat) - of("repeat"); unused < 0 || unused > of("visit") && n.kind != "hedge" {
			x.failf("%s reported %s %d times for %d repeats", n.name, n.repeat, of(n.repeat), of("repeat"))
		}
	}
	if n.refusal != "" && of(n.refusal) != of("visit")-of("call")-of("gave up") && of("overlap") == 0 {
		x.failf("%s reported %d rejections, but passed %d of %d calls", n.name, of(n.refusal), of("call"), of("visit"))
	}
}

// checkLease checks that a returned result's context follows the caller's alone.
func (x *execution) checkLease(r *result) {
	defer r.release()
	x.w.sleep(nil, x.ticks(0, 8)) // perhaps past the deadline of the attempt
	ended := isDone(r.lease)
	deadline, ok := x.ctx.Deadline()
	var stopped bool
	x.locked(func() { stopped = !x.stoppedAt.IsZero() || ok && !x.w.clock.Now().Before(deadline) })
	switch {
	case stopped:
	case ended && r.intact:
		x.failf("a lease ended with its attempt: %v", context.Cause(r.lease))
	case !ended:
		x.w.meet("lease outlived")
		if stopped = x.cancel != nil && x.percent(50); stopped {
			x.stop(false)
		}
	}
	if stopped && x.w.sleep(r.lease.Done(), tick) {
		x.failf("a lease outlived the caller's context")
	}
}
