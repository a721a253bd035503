package pipeline

import (
	"cmp"
	"context"
	"errors"
)

// ErrNotRepeatable is matched by the error of a strategy, such as a waiter, that
// needed another call when [Context.Repeatable] was false.
var ErrNotRepeatable = errors.New("the operation must not be repeated")

// Repeat says whether an operation may be called again, and where. A higher one is stricter.
type Repeat int

// The limits on repeats.
const (
	// RepeatAnywhere is no limit.
	RepeatAnywhere Repeat = iota
	// RepeatSameEndpoint keeps later attempts at the endpoint that the nearest balancer has chosen.
	// To the executions around that balancer's it is RepeatNever, since they would choose afresh.
	RepeatSameEndpoint
	// RepeatNextPoll stops retries and hedges, but lets a waiter poll again.
	RepeatNextPoll
	// RepeatByCaller stops every repeat in this execution. An execution around it may judge the
	// outcome and call again.
	RepeatByCaller
	// RepeatNever stops every repeat in this execution and in all that are around it.
	RepeatNever
)

const declaredUnrepeatable = "the operation has said that it must not be repeated"

// SetRepeatable says whether the operation may be called again. Call it with false before a step
// that must not happen twice. No retry, hedge, waiter or balancer then calls the operation again,
// in this execution or in any around it. Call it with true if the step turns out to have had no effect.
//
// Under a hedge, the first attempt to say false goes on and the others are cancelled.
// SetRepeatable returns false in those attempts, and outside an execution, where it does nothing.
func SetRepeatable(ctx context.Context, repeatable bool) bool {
	c := From(ctx)
	switch {
	case c.frame == nil, lostRace(c):
		return false
	case !repeatable:
		if !Claim(c) {
			return false
		}
		LimitRepeats(c, RepeatNever, declaredUnrepeatable)
		return true
	}
	c.account().change(func(a *account) { a.clear(RepeatNever) })
	return true
}

// StopRetries stops every retry and hedge of the execution, but lets a waiter poll again later. Call
// it inside an operation that is safe to repeat, when repeating it now is of no use. Outside an
// execution it does nothing.
func StopRetries(ctx context.Context) {
	LimitRepeats(ctx, RepeatNextPoll, "another attempt would be of no use")
}

// LimitRepeats is the general form of [SetRepeatable] and [StopRetries]. The limit is in force
// until lift is called, and events give the reason for it.
// It does not stop attempts that have started; [Claim] does.
func LimitRepeats(ctx context.Context, r Repeat, reason string) (lift func()) {
	c, endpoint := From(ctx), ""
	r, reason = min(r, RepeatNever), cmp.Or(reason, declaredUnrepeatable)
	if r == RepeatSameEndpoint {
		c.frame, endpoint = chosenIn(c)
	}
	if c.frame == nil || r <= RepeatAnywhere {
		return func() {}
	}
	return c.account().limit(r, reason, endpoint)
}

// Repeatable reports whether a strategy may call the operation again. It is true until a limit
// from [RepeatNextPoll] up is set.
func (c Context) Repeatable() bool {
	a := c.existingAccount()
	if a == nil {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.limits.strictest() <= RepeatSameEndpoint
}

// TiedEndpoint returns [Account.Endpoint] alone, which is quick enough for every call. A balancer
// must choose that endpoint unless it is empty.
func (c Context) TiedEndpoint() string {
	if c.existingAccount() == nil {
		return ""
	}
	return c.Account().Endpoint
}

// MayRetry reports whether a strategy may repeat a call that failed or is slow. That is so while
// the operation is [Context.Repeatable], unless an operator has turned off the retries of this
// pipeline or of one that it is part of, or c is draining.
func (c Context) MayRetry() bool {
	return !c.retriesAreOff() && c.Repeatable() && !isClosed(c.Draining())
}

// repeatLimits counts the limits on one operation. Each execution inside the operation adds at most one.
type repeatLimits struct {
	each [RepeatNever + 1]struct {
		count  int
		clears int // A limit that has been cleared must not be lifted as well.
		reason string
	}
	endpoint  string
	liftOuter func() // lifts the limit that these put on the execution around, if any
}

func (l *repeatLimits) has(r Repeat) bool { return l != nil && l.each[r].count > 0 }

func (l *repeatLimits) strictest() Repeat {
	r := RepeatNever
	for r > RepeatAnywhere && !l.has(r) {
		r--
	}
	return r
}

func (a *account) limit(r Repeat, reason, endpoint string) (lift func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limits == nil {
		a.limits = new(repeatLimits)
	}
	l := &a.limits.each[r]
	l.count, l.reason, a.limits.endpoint = l.count+1, reason, cmp.Or(endpoint, a.limits.endpoint)
	a.limitOuter()
	clears := l.clears
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if clears == l.clears {
			l.count, clears = l.count-1, -1
			a.limitOuter()
		}
	}
}

// clear lifts every limit of one sort. The caller holds mu.
func (a *account) clear(r Repeat) {
	if a.limits.has(r) {
		l := &a.limits.each[r]
		l.count, l.clears = 0, l.clears+1
		a.limitOuter()
	}
}

// limitOuter brings up to date what a's limits mean to the execution around it. The caller holds mu,
// so accounts are locked from the inside out.
func (a *account) limitOuter() {
	l := a.limits
	if before := l.liftOuter; before != nil {
		l.liftOuter = nil
		defer before()
	}
	own, outer := RepeatNever, RepeatNever
	switch {
	case l.has(RepeatNever):
	case l.has(RepeatSameEndpoint):
		own = RepeatSameEndpoint
	case l.has(RepeatNextPoll) && a.frame.outermost != nil: // A [DoWith] is part of the execution around it.
		own, outer = RepeatNextPoll, RepeatNextPoll
	default:
		return
	}
	if around := From(a.frame.caller); around.frame != nil {
		l.liftOuter = around.account().limit(outer, l.each[own].reason, "")
	}
}
