// Package standard is the stack of strategies to use unless you know better.
//
// From the outside in, it is a total timeout, a budgeted retry that honours
// retry-after hints, a breaker, an adaptive concurrency limit and a timeout for
// each attempt. Each part can be tuned or left out. With a pool of endpoints, a
// balancer follows the retry.
package standard

import (
	"cmp"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

// New returns the stack as one strategy. [pipeline.New] reports invalid options.
//
// In events its parts are named total_timeout, retry, balancer, breaker, limiter
// and attempt_timeout, after the stack's Name and a dot if it has one.
func New[T any](opts Options[T]) pipeline.Strategy[T] {
	d := pipeline.Description{Name: opts.Name, Kind: "standard"}
	if err := opts.Validate(); err != nil {
		return pipeline.Described[T](d, invalid[T]{err})
	}
	opts, _, _ = Inherit(opts, State{})
	opts.ShouldHandle = predicate.Once(opts.ShouldHandle)
	total, attempt := opts.timeouts()
	if opts.Breaker != nil {
		b := *opts.Breaker
		b.DryRun = b.DryRun || opts.DryRun
		if opts.Pool != nil { // The balancer shares it.
			b.ShouldHandle = predicate.Once(b.ShouldHandle)
		}
		opts.Breaker = &b
	}
	parts := []pipeline.Strategy[T]{total, opts.retry()}
	if opts.Pool != nil {
		parts = append(parts, opts.balancer())
	}
	parts = append(parts, opts.breaker(), opts.limiter(), attempt)
	parts = slices.DeleteFunc(parts, func(s pipeline.Strategy[T]) bool { return s == nil })
	if len(parts) == 0 {
		return pipeline.Described[T](d, empty[T]{})
	}
	p, err := pipeline.New(pipeline.Options{}, parts...)
	if err != nil {
		return pipeline.Described[T](d, invalid[T]{err})
	}
	return pipeline.Described(d, p.AsStrategy())
}

func (o *Options[T]) retry() pipeline.Strategy[T] {
	if o.Retry == nil {
		return nil
	}
	r := withoutIdleDefaults(*o.Retry)
	r.Name = cmp.Or(r.Name, o.partName("retry"))
	handles := o.failures(r.ShouldHandle)
	if handles == nil {
		failures := loop.OrFailures[T](nil)
		handles = func(a predicate.Arguments[T]) bool { // Another call would get the same answer, such as "not found".
			return failures(a) && pipeline.KindOf(a.Context, a.Outcome) != outcome.KindAnswered
		}
	}
	r.ShouldHandle = func(a predicate.Arguments[T]) bool {
		// Retrying what another layer turned away would undo its protection, unless the caller is a worker that waits.
		err := a.Outcome.Err
		refused := err != nil && !o.OutlastOutages &&
			(errors.Is(err, outcome.ErrRejected) || errors.Is(err, budget.ErrExhausted) || outcome.KindOf(err) == outcome.KindRejected)
		return !refused && handles(a)
	}
	if o.Pool != nil { // The retry goes to another endpoint, which has a queue of its own.
		r.TimeoutSpread = 0
	}
	if o.OutlastOutages && r.MaxRetryAttempts > 0 && r.MaxRetryAttempts != retry.Unlimited {
		return newOutlasting(r, o.Key)
	}
	return retry.New(r)
}

// faults returns handles, which may be nil, less what is never the dependency's fault.
func faults[T any](handles predicate.Predicate[T]) predicate.Predicate[T] {
	if handles == nil {
		return nil
	}
	return func(a predicate.Arguments[T]) bool {
		kind := outcome.KindOf(a.Outcome.Err)
		return kind != outcome.KindRejected && kind != outcome.KindCallerFault && handles(a)
	}
}

func (o *Options[T]) breaker() pipeline.Strategy[T] {
	if o.Breaker == nil {
		return nil
	}
	b := *o.Breaker
	b.Name, b.ShouldHandle = cmp.Or(b.Name, o.partName("breaker")), faults(o.failures(b.ShouldHandle))
	if usual := stack.Breaker[T](); b.ConsecutiveFailures == 0 && b.ConsecutiveDuration == usual.ConsecutiveDuration &&
		b.MaxConsecutiveFailures == usual.MaxConsecutiveFailures {
		b.ConsecutiveDuration, b.MaxConsecutiveFailures = 0, 0 // Nobody chose these, so they must raise no warning.
	}
	return breaker.New(b)
}

func (o *Options[T]) limiter() pipeline.Strategy[T] {
	if o.Limiter == nil {
		return nil
	}
	return limiter.New(limiter.Options[T]{Name: o.partName("limiter"), Limiter: o.Limiter, DryRun: o.DryRun})
}

// failures returns a part's own predicate, or else the stack's, which may be nil.
func (o *Options[T]) failures(own predicate.Predicate[T]) predicate.Predicate[T] {
	if own != nil {
		return own
	}
	return o.ShouldHandle
}

func (o *Options[T]) partName(part string) string {
	if o.Name == "" {
		return part
	}
	return o.Name + "." + part
}

// invalid carries the problems of a stack to [pipeline.New].
type invalid[T any] struct{ err error }

func (s invalid[T]) Validate() error { return s.err }

func (s invalid[T]) Execute(pipeline.Context, pipeline.Next[T]) outcome.Outcome[T] {
	return outcome.Outcome[T]{Err: s.err}
}
