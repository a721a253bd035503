package standard

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

// Options configure the standard stack. Start from [Defaults] or [WorkerDefaults]. A part that is
// nil or 0 is left out, so a literal that sets only AttemptTimeout has no retry,
// breaker or limit. The options have no state, so each call of [New] gives an
// independent stack, unless Retry.Budget, Breaker.Circuit, Breaker.Circuits or
// Limiter names state to share.
type Options[T any] struct {
	// Name identifies the stack in errors, and prefixes the names of its parts.
	Name string
	// ShouldHandle picks the failures, for Retry and Breaker unless they have a
	// ShouldHandle of their own. Nil means [predicate.Failures] for Retry, and
	// [predicate.Faults] for Breaker. A rejection or a permanent error is never one,
	// nor is the exhausted budget of an inner pipeline retried. It is asked once for each outcome.
	ShouldHandle predicate.Predicate[T]
	// TotalTimeout limits the whole execution, and AttemptTimeout each call within it.
	TotalTimeout, AttemptTimeout time.Duration
	// FlexibleTimeouts lets a timeout that has its default value give way to the call. The caller's deadline
	// then replaces TotalTimeout. AttemptTimeout grows to a third of the time before that deadline,
	// and a retry gets all the rest. Nor does AttemptTimeout apply to a call that cannot be retried; see [pipeline.WithWrite].
	FlexibleTimeouts bool
	// Retry repeats failed calls, and Budget bounds that, unless Retry has a
	// budget of its own.
	Retry  *retry.Options[T]
	Budget *budget.Options
	// OutlastOutages has a call's failures use up its retries only once a later call of the same key and route has
	// succeeded. Until then, and after a rejection, it is retried until its deadline or TotalTimeout, as far as Budget allows.
	OutlastOutages bool
	// Breaker stops calls during an outage.
	Breaker *breaker.Options[T]
	// Adaptive queues the calls of an overloaded route until their deadline or TotalTimeout.
	// Limiter, if set, takes its place.
	Adaptive *limiter.AdaptiveOptions
	Limiter  limiter.Limiter
	// DryRun has the breaker and the limiter only report what they would refuse. The other parts act as ever.
	DryRun bool
	// Key, if set, gives each key its own budget, circuit and limit, for at most
	// MaxKeys keys. It does not apply to state that is shared or has its own Key.
	Key     func(context.Context) string
	MaxKeys int
	// Pool, if set, gives each attempt one of its endpoints, which the operation reads with
	// [balancer.Chosen]. Each endpoint then has its own circuit and limit, and they share the budget.
	Pool *balancer.Pool
}

// Defaults returns a stack that rides out a short outage, backs off from a long
// one and sheds an overload. It makes 3 retries, from 100 milliseconds apart, in
// a TotalTimeout of 30 seconds, and opens its circuit on 20 failures in a row.
// AttemptTimeout, 10 seconds, is the one field that is worth fitting to the
// dependency.
func Defaults[T any]() Options[T] {
	return Options[T]{
		TotalTimeout:     stack.TotalTimeout,
		AttemptTimeout:   stack.AttemptTimeout,
		FlexibleTimeouts: true,
		Retry: &retry.Options[T]{
			MaxRetryAttempts: 3,
			Backoff:          retry.Exponential,
			Delay:            100 * time.Millisecond,
			MaxDelay:         5 * time.Second,
			UseJitter:        true,
			TimeoutSpread:    5,
			DelayGenerator:   retry.HintedDelay[T],
			MaxRetryAfter:    30 * time.Second,
			GiveUpEarly:      true,
		},
		// Most of the budget is earned by traffic, so a quiet client of a fleet has enough for only one timeout.
		Budget:   &budget.Options{Capacity: 10, Ratio: 0.5, Window: 3 * time.Second, TimeoutCost: 8, WasteCost: 4, MaxKeys: keyed.DefaultMax},
		Breaker:  stack.Breaker[T](),
		Adaptive: new(limiter.AdaptiveDefaults()),
		MaxKeys:  keyed.DefaultMax,
	}
}

// WorkerDefaults returns the stack for workers, which would rather wait than fail. It is
// [Defaults], but it has OutlastOutages and a budget that does not run out, and calls wait for the
// circuit, the limit and any hint until their TotalTimeout, which is 5 minutes.
//
// A bad item looks like an outage while no other call succeeds, and then holds its worker
// for all that time. Package batch has no such limit.
func WorkerDefaults[T any]() Options[T] {
	const (
		longWait      = 24 * time.Hour // This is only a backstop, so that the waits follow a change of TotalTimeout.
		endlessTokens = 1_000_000_000
	)
	o := Defaults[T]()
	o.TotalTimeout, o.OutlastOutages, o.Retry.MaxRetryAfter = 5*time.Minute, true, longWait
	// A worker's retry takes the place of its next call, so it adds no load. In an
	// outage it is all that the breaker sees.
	o.Budget, o.Breaker.IgnoreRetries = new(budget.Defaults()), false
	o.Budget.Capacity = endlessTokens
	o.Breaker.MaxWait, o.Breaker.MaxBreakDuration = longWait, 5*time.Second
	o.Adaptive.OverloadWait, o.Adaptive.MaxWait = longWait, longWait
	return o
}

// Validate reports every invalid field. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	p.Delay("TotalTimeout", o.TotalTimeout)
	p.Delay("AttemptTimeout", o.AttemptTimeout)
	if o.Retry != nil {
		p.Nested("Retry", o.Retry.Validate())
	}
	if o.Budget != nil {
		p.Nested("Budget", o.Budget.Validate())
	}
	if o.Breaker != nil {
		p.Nested("Breaker", o.Breaker.Validate())
	}
	if o.Adaptive != nil {
		p.Nested("Adaptive", o.Adaptive.Validate())
	}
	keyed.Check(&p, o.Key, o.MaxKeys)
	if o.Pool != nil {
		p.Nested("Pool", o.Pool.Validate())
	}
	if o.Limiter != nil {
		return errors.Join(p.Err(), limiter.Options[T]{Limiter: o.Limiter}.Validate())
	}
	return p.Err()
}
