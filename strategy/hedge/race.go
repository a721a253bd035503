package hedge

import (
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/telemetry"
)

// race is the state of one call of Execute. Only that goroutine touches it.
type race[T any] struct {
	opts   *Options[T]
	recent *quantile
	ctx    pipeline.Context
	next   pipeline.Next[T]
	rivals *pipeline.Race

	attempts []attempt[T] // those started; the capacity is the most allowed
	running  int
	signals  chan signal // has room for every signal, so no sender blocks
	timer    clock.Timer
	timers   int           // counts the timers that were stopped, whose signals are stale
	delay    time.Duration // before the next hedge
	paid     bool          // the budget has paid for a hedge that has yet to start
	refused  bool          // the budget refused the latest hedge
	futile   bool          // an attempt has ended in a permanent error, which another would only repeat

	postponed bool  // the next hedge is waiting for the end of a pause
	cause     error // the handled error that set that hedge off, if any
	noTime    error // why the pause was not waited for, if it was not

	aborted    *attempt[T] // panicked or exited
	answer     *attempt[T] // the earliest to start of those that answered and did not win
	unanswered *attempt[T] // the earliest to start of those rejected or cancelled
	last       error       // the latest failure that was an answer
}

// run returns the winner, or nil if an attempt aborted or all ended without one.
func (r *race[T]) run() *attempt[T] {
	r.start()
	for r.running > 0 || r.postponed {
		if r.running == 0 {
			r.awaitPause()
			continue
		}
		if r.delay == 0 && !r.refused && r.mayHedge() {
			r.hedge(0, nil)
			continue
		}
		switch s := <-r.signals; {
		case !s.due:
			a := r.ended(s.attempt)
			if !a.returned {
				return nil
			}
			if r.judge(a) {
				return a
			}
		case s.timer != r.timers: // A handled outcome has started or postponed this hedge already.
		case len(r.signals) > 0:
			r.signals <- s // An outcome that is waiting may make the hedge needless.
		case r.mayHedge():
			r.hedge(r.delay, r.cause)
		}
	}
	return nil
}

// start runs the next attempt, and sets the timer for the one after it.
func (r *race[T]) start() {
	r.stopTimer()
	n := len(r.attempts)
	if n+1 < cap(r.attempts) {
		r.delay = r.opts.delay(r.ctx, n+1, r.recent)
		if r.delay > 0 {
			// Only the first attempt of a retried race starts during a pause, which its operation may wait out.
			var pause time.Duration
			if r.ctx.Attempt() > 0 {
				pause = r.pause()
			}
			r.setTimer(max(r.delay+pause, r.delay)) // The sum may overflow.
		}
	}
	r.attempts = r.attempts[:n+1]
	a := &r.attempts[n]
	a.Number, a.ctx = n, r.rivals.Enter(r.ctx.WithAttempt(n))
	r.running++
	r.paid, r.postponed, r.cause = false, false, nil
	go a.run(r.next, r.signals, r.recent != nil || r.ctx.Listening())
}

// mayHedge reports whether another attempt is allowed, budget aside.
func (r *race[T]) mayHedge() bool {
	return len(r.attempts) < cap(r.attempts) && !r.futile && r.ctx.Err() == nil && !r.rivals.Claimed() && r.ctx.MayRetry()
}

// whyNoHedge returns the reason for events when mayHedge is false though attempts are left.
func (r *race[T]) whyNoHedge() string {
	if r.futile {
		return "the error is permanent"
	}
	return r.ctx.Account().Reason
}

// pay reports whether the budget has paid for the next hedge.
func (r *race[T]) pay() bool {
	if r.opts.Budget != nil && !r.paid {
		r.paid = r.opts.Budget.Withdraw(r.ctx)
		r.refused = !r.paid
	}
	return !r.refused
}

// hedge starts the next attempt if the budget pays for it.
func (r *race[T]) hedge(delay time.Duration, err error) {
	r.pay()
	r.announce(delay, err)
}

// announce reports the budget's decision, and starts or postpones the hedge if it was paid for.
func (r *race[T]) announce(delay time.Duration, err error) {
	n := len(r.attempts)
	ctx := r.ctx.WithAttempt(n)
	if r.refused {
		r.stopTimer()
		if ctx.Listening() {
			key, reason := r.opts.Budget.Explain(ctx)
			ctx.Report(telemetry.Event{Name: budget.OnBudgetExhausted, Class: telemetry.ClassGaveUp, Severity: telemetry.Warning, Attempt: n, Err: err, Key: key, Reason: reason})
		}
		return
	}
	if pause := r.pause(); pause > 0 {
		r.postpone(pause, err)
		return
	}
	ctx.Report(telemetry.Event{Name: OnHedging, Class: telemetry.ClassRetry, Severity: telemetry.Warning, Attempt: n, Delay: delay, Err: err})
	if r.opts.OnHedging != nil {
		r.opts.OnHedging(Hedging{Context: ctx, Attempt: n, Delay: delay, Err: err})
	}
	if r.mayHedge() { // The hook takes time, in which the answer may change.
		r.start()
	}
}

// ended takes attempt n back from its goroutine.
func (r *race[T]) ended(n int) *attempt[T] {
	a := &r.attempts[n]
	r.running--
	if !a.returned && (r.aborted == nil || r.aborted.panicked == nil) {
		r.aborted = a // A panic says more than a Goexit.
	}
	return a
}

// judge reports whether a wins. If a is handled, it starts the next hedge.
func (r *race[T]) judge(a *attempt[T]) bool {
	ctx := r.ctx.WithAttempt(a.Number)
	a.lost = r.rivals.Leave(a.ctx) && a.Err != nil
	if a.lost {
		r.refund(a)
		a.judged = true
		a.Report(ctx, true)
		return false
	}
	kind := outcome.KindOf(a.Err)
	r.futile = r.futile || kind == outcome.KindCallerFault
	a.judged, a.answered = true, kind != outcome.KindRejected && !a.rejected() && !ctx.IsCancellation(a.Err)
	r.refund(a)
	a.ResultErr = pipeline.ErrorOf(ctx, a.held.Outcome)
	a.Handled = r.opts.ShouldHandle(predicate.Arguments[T]{Context: ctx, Outcome: a.held.Outcome, Attempt: a.Number})
	// On a done context any error may be a cancellation in disguise, as gRPC's is.
	if !a.Handled && (a.Err == nil || a.answered && ctx.Err() == nil) {
		a.Report(ctx, true)
		return true
	}
	// A result that is kept only in case the others fail must not keep a permit from them.
	pipeline.LeaseOf(ctx, a.held.Outcome).Release()
	wanted := a.Handled && r.mayHedge()
	paid := wanted && r.pay()
	if a.Handled && !wanted && len(r.attempts) < cap(r.attempts) && ctx.Listening() {
		a.GaveUp = r.whyNoHedge()
	}
	a.Report(ctx, r.running == 0 && !paid)
	if wanted {
		r.announce(0, a.ResultErr)
	}
	r.keep(a)
	return false
}

// refund returns the token of a hedge that put no load on the dependency.
func (r *race[T]) refund(a *attempt[T]) {
	if a.Number > 0 && r.opts.Budget != nil && pipeline.KindOf(r.ctx, a.held.Outcome) == outcome.KindRejected {
		r.opts.Budget.Refund(r.ctx)
	}
}

// setTimer makes the next hedge due in d.
func (r *race[T]) setTimer(d time.Duration) {
	r.stopTimer()
	signals, due := r.signals, signal{due: true, timer: r.timers}
	r.timer = r.ctx.Clock().AfterFunc(d, func() { signals <- due })
}

func (r *race[T]) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
		r.timers++
	}
}
