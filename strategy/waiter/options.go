package waiter

import (
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// State is what an [Acceptor] makes of a poll. The zero State is invalid.
type State int

// The states of an acceptor.
const (
	Success State = iota + 1 // the wait is over
	Failure                  // it will never succeed
	Retry                    // poll again
)

// String returns "success", "failure" or "retry".
func (s State) String() string {
	if s >= Success && s <= Retry {
		return [...]string{"success", "failure", "retry"}[s-Success]
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}

// Acceptor moves the wait to State when Matcher matches a poll.
type Acceptor[T any] struct {
	State   State
	Matcher predicate.Predicate[T]
}

// Options configure a waiter. Start from [Defaults], then set Acceptors and a bound.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "waiter".
	Name string
	// Acceptors are tried in order, and the first match decides. With no match
	// the waiter continues, also after an error; a last acceptor of Failure and
	// [predicate.Failures] makes unknown errors fatal.
	Acceptors []Acceptor[T]
	// MaxAttempts bounds the number of polls. Set it, MaxWait or both.
	MaxAttempts int
	// MaxWait bounds the whole wait, and cancels a poll in flight. One last poll
	// starts shortly before it.
	MaxWait time.Duration
	// The delay starts at MinDelay and doubles up to MaxDelay.
	MinDelay, MaxDelay time.Duration
	// UseJitter draws each delay between MinDelay and its full value.
	UseJitter bool
	// DelayGenerator, if it returns true and more than zero, replaces the delay. It can
	// read a server's hint of when to ask again, as resilienthttp.RetryAfter does.
	// MaxDelay does not cap it, and it is not shortened for a last poll: if it does not
	// end before MaxWait, the wait ends at once. With no MaxWait, one above 24 hours is ignored.
	DelayGenerator func(predicate.Arguments[T]) (time.Duration, bool)
	// OnProgress runs before each sleep.
	OnProgress func(Progress[T])
	// Explain runs on each output that does not settle the wait. If the wait
	// fails on that output, message becomes [FailedError.Message]. If it fails
	// on it, or runs out with no later output, its error wraps problem, whose
	// text must therefore quote no result value.
	Explain func(output T) (message string, problem error)
}

// Progress describes a wait that is about to sleep.
type Progress[T any] struct {
	// Context ends with the wait, at MaxWait at the latest.
	Context pipeline.Context
	// Outcome is that of the latest poll. Its value is discarded after the hook.
	Outcome outcome.Outcome[T]
	// Attempt is the number, from 0, of the latest poll.
	Attempt int
	// Delay is the sleep about to begin, and Elapsed the time since the wait began.
	Delay, Elapsed time.Duration
}

// Defaults returns Smithy's delays, from 2 to 120 seconds. It has no acceptors
// and no bound, since only the caller knows them.
func Defaults[T any]() Options[T] {
	return Options[T]{MinDelay: 2 * time.Second, MaxDelay: 120 * time.Second}
}

// Validate reports every invalid field. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	canSucceed := false
	for i, a := range o.Acceptors {
		canSucceed = canSucceed || a.State == Success
		if a.State < Success || a.State > Retry {
			p.Addf(fmt.Sprintf("Acceptors[%d].State", i), "is %d: must be Success, Failure or Retry", int(a.State))
		}
		if a.Matcher == nil {
			p.Addf(fmt.Sprintf("Acceptors[%d].Matcher", i), "is nil")
		}
	}
	if !canSucceed {
		p.Addf("Acceptors", "has no success acceptor: add one with the State Success")
	}
	p.AtLeast("MaxAttempts", o.MaxAttempts, 0)
	p.NotNegative("MaxWait", o.MaxWait)
	p.NotNegative("MinDelay", o.MinDelay)
	p.NotNegative("MaxDelay", o.MaxDelay)
	if o.MaxAttempts == 0 && o.MaxWait == 0 {
		p.Addf("MaxWait", "and MaxAttempts are both 0: set one, since a wait is always bounded")
	}
	if o.MaxDelay >= 0 && o.MinDelay > o.MaxDelay {
		p.Addf("MaxDelay", "is %v: must be at least MinDelay, %v", o.MaxDelay, o.MinDelay)
	}
	if o.MinDelay == 0 && o.MaxAttempts == 0 {
		p.Addf("MinDelay", "is 0 with no MaxAttempts: set one, or the waiter polls without pause")
	}
	return p.Err()
}

func (o *Options[T]) summary() string {
	text := fmt.Sprintf("acceptors %d, delay %v to %v", len(o.Acceptors), o.MinDelay, o.MaxDelay)
	if o.UseJitter {
		text += ", jitter"
	}
	if o.MaxAttempts > 0 {
		text += fmt.Sprintf(", max attempts %d", o.MaxAttempts)
	}
	if o.MaxWait > 0 {
		text += fmt.Sprintf(", max wait %v", o.MaxWait)
	}
	return text
}
