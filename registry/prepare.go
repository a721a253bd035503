package registry

import (
	"cmp"
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

// state is what a built-in strategy keeps from one load to the next.
type state struct {
	stack     standard.State
	budget    *budget.Budget
	circuits  *breaker.Circuits
	adaptive  *limiter.Adaptive
	store     *cache.Store
	namespace string // of the values in store
	pool      *pool
	limits
	endpointLimits map[string]limits // by the name of an endpoint in the file
}

// wiring is a step's copy of the state that it inherits, and the changes that the load will make to it.
type wiring struct {
	state
	changes     *stack.Changes
	addresses   *addresses
	credentials version // of the pipeline's clients
	steps       []step  // the step and those inside it
}

// dependencyKey is the key function that a file calls "dependency". It is the key of what is learned about a
// dependency wherever the file names none, so all handles can share that state, whatever their handling.
// A rate or a concurrency limit is a number that the file states for all calls, so it gets no key.
func dependencyKey(ctx context.Context) string {
	if h, _ := handlingKey.Get(ctx); h.Key != nil {
		return h.Key(ctx)
	}
	return ""
}

func fillKey(key *func(context.Context) string, maxKeys *int) {
	if *key == nil {
		*key, *maxKeys = dependencyKey, cmp.Or(*maxKeys, keyed.DefaultMax)
	}
}

func (w *wiring) keepBudget(opts *budget.Options) *budget.Budget {
	if opts != nil {
		opts = new(*opts)
		fillKey(&opts.Key, &opts.MaxKeys)
	}
	return stack.Keep(w.changes, &w.budget, opts, budget.New)
}

func prepareRetry(o retryOptions, w *wiring) (retry.Options[any], error) {
	o.Options.Budget = w.keepBudget(o.Budget)
	return o.Options, nil
}

func prepareHedge(o hedgeOptions, w *wiring) (pipeline.Strategy[any], error) {
	o.Options.Budget, o.Options.Unbudgeted = w.keepBudget(o.Budget), o.Budget == nil
	return hedge.New(o.Options), nil
}

func prepareBreaker(o breakerOptions, w *wiring) (breaker.Options[any], error) {
	perKey := cmp.Or(o.Circuits, &breaker.CircuitsOptions{Key: dependencyKey, MaxKeys: keyed.DefaultMax})
	o.Options.Circuits = stack.Keep(w.changes, &w.circuits, perKey, breaker.NewCircuits)
	return o.Options, nil
}

func prepareConcurrency(o concurrencyOptions, w *wiring) (limiter.Options[any], error) {
	o.Limiter = stack.Keep(w.changes, &w.concurrency, &o.ConcurrencyOptions, limiter.NewConcurrency)
	return o.Options, nil
}

func prepareRate(o rateOptions, w *wiring) (limiter.Options[any], error) {
	o.Limiter = stack.Keep(w.changes, &w.requests, &o.RateOptions, limiter.NewRate)
	return o.Options, nil
}

func prepareAdaptive(o adaptiveOptions, w *wiring) (limiter.Options[any], error) {
	fillKey(&o.Key, &o.MaxKeys)
	o.Limiter = stack.Keep(w.changes, &w.adaptive, &o.AdaptiveOptions, limiter.NewAdaptive)
	return o.Options, nil
}

// meteredBalancer is a balancer with the quotas of its endpoints inside it.
type meteredBalancer struct {
	balancer balancer.Options[any]
	quotas   limiter.Limiter
}

func prepareBalancer(o balancerOptions, w *wiring) (any, error) {
	if err := o.poolOptions.Validate(); err != nil { // Check first, so that errors name the file's keys.
		return nil, err
	}
	var quotas limiter.Limiter
	o.Pool, quotas = w.keepPool(&o.poolOptions)
	o.Options.NoBreaker = o.Breaker == nil
	if quotas != nil {
		return meteredBalancer{o.Options, quotas}, nil
	}
	return o.Options, nil
}

func prepareStandard(opts standardOptions, w *wiring) (standard.Options[any], error) {
	if err := opts.problems(); err != nil { // Check first, so that errors name the file's keys.
		return opts.Options, err
	}
	o := opts.Options
	fillKey(&o.Key, &o.MaxKeys)
	var (
		quotas limiter.Limiter
		commit func()
	)
	o.Pool, quotas = w.keepPool(opts.Pool)
	o, w.stack, commit = standard.Inherit(o, w.stack)
	*w.changes = append(*w.changes, commit)
	if quotas != nil && o.Limiter != nil {
		quotas = limiter.All(o.Limiter, quotas)
	}
	o.Limiter = cmp.Or(quotas, o.Limiter)
	return o, nil
}

func (o standardOptions) problems() error {
	var p check.Problems
	if o.Pool != nil {
		p.Nested("Pool", o.Pool.Validate())
	}
	return errors.Join(o.Validate(), p.Err())
}
