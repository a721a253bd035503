package registry

import (
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/chaos"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/strategy/waiter"
)

// A strategy's keys are the fields of its options. These types put the options of
// a state object where the strategy's own have the object.
type (
	retryOptions struct {
		retry.Options[any]
		Budget *budget.Options
	}
	breakerOptions struct {
		breaker.Options[any]
		Circuits *breaker.CircuitsOptions
	}
	hedgeOptions struct {
		hedge.Options[any]
		Budget     *budget.Options
		Unbudgeted struct{} // has no key: the file says "budget: false"
	}
	balancerOptions struct {
		balancer.Options[any]
		balancer.PoolOptions
		NoBreaker struct{} // has no key: the file says "breaker: false"
	}
	standardOptions struct {
		standard.Options[any]
		Pool *balancer.PoolOptions
	}
	concurrencyOptions struct {
		limiter.Options[any]
		limiter.ConcurrencyOptions
	}
	rateOptions struct {
		limiter.Options[any]
		limiter.RateOptions
	}
	adaptiveOptions struct {
		limiter.Options[any]
		limiter.AdaptiveOptions
	}
)

func builtinKinds() map[string]kind {
	r, b, h := retry.Defaults[any](), breaker.Defaults[any](), hedge.Defaults[any]()
	f, s, w := fallback.Defaults[any](), standard.Defaults[any](), standard.WorkerDefaults[any]()
	h.ShouldHandle = handledOr(loop.OrFailures[any](nil))
	spread := balancer.Options[any]{Breaker: stack.Breaker[any]()}
	// A protocol's predicate leaves out rejections and lost writes, which are what a fallback is for.
	f.ShouldHandle = predicate.AnyOf(handledOr(predicate.Failures[any]()), predicate.Is[any](outcome.ErrRejected, outcome.ErrUnknown))
	c := cache.Defaults[any]()
	c.ShouldHandle = predicate.AnyOf(handledOr(predicate.Faults[any]()), predicate.Rejections[any]())
	s.Retry.DelayGenerator, w.Retry.DelayGenerator = nil, nil // A handle's comes before the stack's own.

	return map[string]kind{
		"retry":               preparedKind(retryOptions{Options: r}, prepareRetry),
		"waiter":              stateless(waiter.Defaults[any](), waiter.New[any]),
		"timeout":             preparedKind(timeout.Defaults[any](), prepareTimeout),
		"breaker":             preparedKind(breakerOptions{Options: b}, prepareBreaker),
		"fallback":            stateless(f, fallback.New[any]),
		"cache":               newKind(cacheOptions{Options: c, StoreOptions: cache.StoreDefaults()}, buildCache),
		"hedge":               newKind(hedgeOptions{Options: h, Budget: new(hedge.BudgetDefaults())}, buildHedge),
		"balancer":            preparedKind(balancerOptions{Options: spread, PoolOptions: balancer.PoolDefaults()}, prepareBalancer),
		"concurrency_limiter": preparedKind(concurrencyOptions{ConcurrencyOptions: limiter.ConcurrencyDefaults()}, prepareConcurrency),
		"rate_limiter":        preparedKind(rateOptions{RateOptions: limiter.RateDefaults()}, prepareRate),
		"quota":               preparedKind(quotaOptions{}, prepareQuota),
		"adaptive_limiter":    preparedKind(adaptiveOptions{AdaptiveOptions: limiter.AdaptiveDefaults()}, prepareAdaptive),
		"chaos":               stateless(chaos.Defaults[any](), chaos.New[any]),
		"standard":            preparedKind(standardOptions{Options: s}, prepareStandard),
		"standard_worker":     preparedKind(standardOptions{Options: w}, prepareStandard),
	}
}

func stateless[O any](defaults O, create func(O) pipeline.Strategy[any]) kind {
	return newKind(defaults, func(o O, _ *struct{}) (pipeline.Strategy[any], error) { return create(o), nil })
}

// state is what a built-in strategy keeps from one load to the next.
type state struct {
	budget       *budget.Budget
	circuit      *breaker.Circuit
	circuits     *breaker.Circuits
	concurrency  *limiter.Concurrency
	rate, tokens *limiter.Rate
	adaptive     *limiter.Adaptive
	pool         *balancer.Pool
	store        *cache.Store
}

// keep creates, reconfigures or, for nil opts, drops the object in slot.
func keep[O any, P interface {
	*S
	Configure(O) error
}, S any](slot *P, opts *O, create func(O) P) P {
	switch {
	case opts == nil:
		*slot = nil
	case *slot == nil:
		*slot = create(*opts)
	default:
		_ = (*slot).Configure(*opts) // This cannot fail, since a new object has accepted the same options.
	}
	return *slot
}

func (s *state) keepCircuits(b *breaker.Options[any], perKey *breaker.CircuitsOptions) {
	if perKey != nil {
		s.circuit = nil
	} else if s.circuit == nil {
		s.circuit = new(breaker.Circuit)
	}
	b.Circuit, b.Circuits = s.circuit, keep(&s.circuits, perKey, breaker.NewCircuits)
}

func prepareTimeout(o timeout.Options[any], _ *struct{}) (timeout.Options[any], error) { return o, nil }

func prepareRetry(o retryOptions, s *state) (retry.Options[any], error) {
	o.Options.Budget = keep(&s.budget, o.Budget, budget.New)
	return o.Options, nil
}

func prepareBreaker(o breakerOptions, s *state) (breaker.Options[any], error) {
	s.keepCircuits(&o.Options, o.Circuits)
	return o.Options, nil
}

func buildHedge(o hedgeOptions, s *state) (pipeline.Strategy[any], error) {
	o.Options.Budget, o.Options.Unbudgeted = keep(&s.budget, o.Budget, budget.New), o.Budget == nil
	return hedge.New(o.Options), nil
}

func prepareBalancer(o balancerOptions, s *state) (balancer.Options[any], error) {
	if err := o.PoolOptions.Validate(); err != nil { // Check first, so that errors name the file's keys.
		return o.Options, err
	}
	o.Pool, o.Options.NoBreaker = keep(&s.pool, &o.PoolOptions, balancer.NewPool), o.Breaker == nil
	return o.Options, nil
}

func prepareConcurrency(o concurrencyOptions, s *state) (limiter.Options[any], error) {
	o.Limiter = keep(&s.concurrency, &o.ConcurrencyOptions, limiter.NewConcurrency)
	return o.Options, nil
}

func prepareRate(o rateOptions, s *state) (limiter.Options[any], error) {
	o.Limiter = keep(&s.rate, &o.RateOptions, limiter.NewRate)
	return o.Options, nil
}

func prepareAdaptive(o adaptiveOptions, s *state) (limiter.Options[any], error) {
	o.Limiter = keep(&s.adaptive, &o.AdaptiveOptions, limiter.NewAdaptive)
	return o.Options, nil
}

// prepareStandard hands the stack the state that it would otherwise make anew. It
// copies each part that it changes, since the defaults may share it.
func prepareStandard(opts standardOptions, s *state) (standard.Options[any], error) {
	o := opts.Options
	o.Pool = keep(&s.pool, opts.Pool, balancer.NewPool)
	if err := o.Validate(); err != nil { // Check first, so that errors name the file's keys.
		return o, err
	}
	if o.Retry == nil || o.Budget == nil {
		s.budget = nil
	} else {
		o.Retry = new(*o.Retry)
		o.Retry.Budget = keep(&s.budget, new(stack.Budget(*o.Budget, o.Key, o.MaxKeys)), budget.New)
	}
	key, maxKeys := o.Key, o.MaxKeys
	if o.Pool != nil {
		key, maxKeys = stack.EndpointKey(key, balancer.Chosen, maxKeys)
	}
	if o.Breaker == nil {
		s.circuit, s.circuits = nil, nil
	} else {
		var perKey *breaker.CircuitsOptions
		if key != nil {
			perKey = &breaker.CircuitsOptions{Key: key, MaxKeys: maxKeys}
		}
		o.Breaker = new(*o.Breaker)
		s.keepCircuits(o.Breaker, perKey)
	}
	if o.Adaptive == nil {
		s.adaptive = nil
	} else {
		o.Limiter = keep(&s.adaptive, new(stack.Adaptive(*o.Adaptive, key, maxKeys, o.AttemptTimeout)), limiter.NewAdaptive)
	}
	return o, nil
}
