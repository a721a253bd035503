package registry

import (
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

// These functions copy options that are for any result into those for T. A test sees that they leave out no field.

func retryFor[T any](o *retry.Options[any]) *retry.Options[T] {
	if o == nil {
		return nil
	}
	return &retry.Options[T]{
		Name: o.Name, ShouldHandle: predicateFor[T](o.ShouldHandle), MaxRetryAttempts: o.MaxRetryAttempts, Backoff: o.Backoff,
		Delay: o.Delay, MaxDelay: o.MaxDelay, Multiplier: o.Multiplier, UseJitter: o.UseJitter, TimeoutSpread: o.TimeoutSpread,
		DelayGenerator: delayFor[T](o.DelayGenerator), OnRetry: onRetryFor[T](o.OnRetry), GiveUpEarly: o.GiveUpEarly,
		MaxRetryAfter: o.MaxRetryAfter, MaxElapsed: o.MaxElapsed, ResetAfter: o.ResetAfter, Budget: o.Budget,
	}
}

func breakerFor[T any](o *breaker.Options[any]) *breaker.Options[T] {
	if o == nil {
		return nil
	}
	return &breaker.Options[T]{
		Name: o.Name, ShouldHandle: predicateFor[T](o.ShouldHandle), FailureRatio: o.FailureRatio, SlowCallRatio: o.SlowCallRatio,
		SlowCallDuration: o.SlowCallDuration, MinimumThroughput: o.MinimumThroughput, SamplingDuration: o.SamplingDuration, SamplingCalls: o.SamplingCalls,
		ConsecutiveFailures: o.ConsecutiveFailures, ConsecutiveDuration: o.ConsecutiveDuration,
		MaxConsecutiveFailures: o.MaxConsecutiveFailures, IgnoreRetries: o.IgnoreRetries, BreakDuration: o.BreakDuration,
		MaxBreakDuration: o.MaxBreakDuration, BreakDurationGenerator: delayFor[T](o.BreakDurationGenerator),
		GracePeriod: o.GracePeriod, MaxWait: o.MaxWait, RejectionDelay: o.RejectionDelay, MaxQueue: o.MaxQueue,
		SuccessThreshold: o.SuccessThreshold, DryRun: o.DryRun, Circuit: o.Circuit, Circuits: o.Circuits,
		OnStateChange: o.OnStateChange,
	}
}

func balancerFor[T any](o *balancer.Options[any]) *balancer.Options[T] {
	return &balancer.Options[T]{
		Name: o.Name, Pool: o.Pool, ShouldHandle: predicateFor[T](o.ShouldHandle), Breaker: breakerFor[T](o.Breaker),
		NoBreaker: o.NoBreaker, OnStateChange: o.OnStateChange,
	}
}

func standardFor[T any](o *standard.Options[any]) *standard.Options[T] {
	return &standard.Options[T]{
		Name: o.Name, ShouldHandle: predicateFor[T](o.ShouldHandle), TotalTimeout: o.TotalTimeout, AttemptTimeout: o.AttemptTimeout,
		FlexibleTimeouts: o.FlexibleTimeouts, Retry: retryFor[T](o.Retry), Budget: o.Budget, OutlastOutages: o.OutlastOutages,
		Breaker: breakerFor[T](o.Breaker), Adaptive: o.Adaptive, Limiter: o.Limiter, DryRun: o.DryRun, Key: o.Key, MaxKeys: o.MaxKeys, Pool: o.Pool,
	}
}

func predicateFor[T any](f predicate.Predicate[any]) predicate.Predicate[T] {
	if f == nil {
		return nil
	}
	return func(a predicate.Arguments[T]) bool { return f(widenArguments(a)) }
}

func delayFor[T any](f delayGenerator) func(predicate.Arguments[T]) (time.Duration, bool) {
	if f == nil {
		return nil
	}
	return func(a predicate.Arguments[T]) (time.Duration, bool) { return f(widenArguments(a)) }
}

func onRetryFor[T any](f func(retry.Retrying[any])) func(retry.Retrying[T]) {
	if f == nil {
		return nil
	}
	return func(e retry.Retrying[T]) {
		f(retry.Retrying[any]{Context: e.Context, Outcome: widen(e.Outcome), Attempt: e.Attempt, Delay: e.Delay, Duration: e.Duration})
	}
}

func widen[T any](o outcome.Outcome[T]) outcome.Outcome[any] { return outcome.Of[any](o.Value, o.Err) }

func widenArguments[T any](a predicate.Arguments[T]) predicate.Arguments[any] {
	return predicate.Arguments[any]{Context: a.Context, Outcome: widen(a.Outcome), Attempt: a.Attempt, Delay: a.Delay}
}
