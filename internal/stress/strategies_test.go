package stress

import (
	"context"
	"time"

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
	"github.com/holdfast/holdfast/telemetry"
)

// maxKeys is fewer than the keys that callers use, so that entries are replaced.
const maxKeys = 2

// kind is a sort of layer that stacks are made of. A run must meet each.
type kind[T any] struct {
	name           string
	weight         int // how often it is drawn
	build          func(*node) pipeline.Strategy[T]
	repeats, nests bool
}

func kinds[T any]() []kind[T] {
	return []kind[T]{
		{name: "timeout", weight: 3, build: newTimeout[T]},
		{name: "breaker", weight: 2, build: newBreaker[T]},
		{name: "fallback", weight: 1, build: newFallback[T]},
		{name: "concurrency", weight: 1, build: newLimiter[T]},
		{name: "rate", weight: 1, build: newLimiter[T]},
		{name: "quota", weight: 2, build: newLimiter[T]},
		{name: "adaptive", weight: 1, build: newLimiter[T]},
		{name: "chaos", weight: 1, build: newChaos[T]},
		{name: "retry", weight: 3, build: newRetry[T], repeats: true},
		{name: "waiter", weight: 1, build: newWaiter[T], repeats: true},
		{name: "hedge", weight: 2, build: newHedge[T], repeats: true},
		{name: "balancer", weight: 2, build: newBalancer[T], repeats: true},
		{name: "cache", weight: 2, build: newCache[T], repeats: true},
		{name: "standard", weight: 1, build: newStandard[T], repeats: true},
		{name: "registry", weight: 1, build: newHandle[T], repeats: true},
		{name: "nested", weight: 1, build: newNested[T], nests: true},
		{name: "adapt", weight: 1, build: newAdapted[T], nests: true},
	}
}

// withHooks decides whether n has hooks for events.
func (n *node) withHooks(events ...string) bool {
	if n.w.percent(50) {
		n.hooked = events
	}
	return n.hooked != nil
}

// configurable lets configure run while calls are in flight.
func (w *world) configurable(configure func(*dice) error) {
	w.reloads = append(w.reloads, func(d *dice) {
		if w.meet("Configure"); configure(d) != nil {
			w.failf("Configure refused valid options")
		}
	})
}

// generated is the body of a generator of durations.
func (w *world) generated(ctx context.Context) (time.Duration, bool) {
	x := w.callback(ctx, "hook", nil)
	return x.ticks(0, 6), x.percent(70)
}

func newBudget(n *node) *budget.Budget {
	w := n.w
	if w.percent(50) {
		opts := func(d *dice) budget.Options {
			return budget.Options{Capacity: d.between(1, 4), Ratio: 0.5, Window: maybe(d, 10*tick), TimeoutCost: d.between(0, 3), Key: maybe(d, w.key), MaxKeys: maxKeys}
		}
		b := budget.New(opts(w.dice))
		w.configurable(func(d *dice) error { return b.Configure(opts(d)) })
		return b
	}
	// This one earns next to nothing, so that a token that is lost shows.
	const capacity = 100
	b := budget.New(budget.Options{Capacity: capacity, Ratio: 1e-9})
	w.audits = append(w.audits, func() {
		var left int64
		for b.Withdraw(pipeline.Context{}) {
			left++
		}
		if left > capacity || w.probed && left < capacity-n.repeats.Load() {
			w.failf("the budget of %s has %d of %d tokens after %d repeats", n.name, left, capacity, n.repeats.Load())
		}
	})
	return b
}

func retryOptions[T any](w *world) retry.Options[T] {
	o := retry.Options[T]{
		MaxRetryAttempts: w.between(1, 3), Backoff: retry.Backoff(w.between(0, 2)), UseJitter: w.percent(30),
		Delay: w.ticks(0, 3), MaxDelay: maybe(w.dice, 4*tick), GiveUpEarly: w.percent(30),
		DelayGenerator: maybe(w.dice, retry.HintedDelay[T]), MaxRetryAfter: maybe(w.dice, 5*tick),
		MaxElapsed: pick(w.dice, 0, 0, 0, w.ticks(1, 12)),
	}
	if o.Backoff == retry.Exponential {
		o.Multiplier = maybe(w.dice, 1.5)
	}
	return o
}

func newRetry[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := retryOptions[T](w)
	o.Name, n.maxCalls, n.repeat = n.name, 1+o.MaxRetryAttempts, telemetry.OnRetry
	if w.percent(60) {
		if o.ShouldHandle = maybe(w.dice, handles[T](w)); w.percent(60) {
			o.Budget = newBudget(n)
		}
		if n.withHooks(telemetry.OnRetry) {
			o.OnRetry = func(e retry.Retrying[T]) { n.hook(e.Context, telemetry.OnRetry, resultOf(e.Outcome.Value)) }
		}
	} else if !n.heard {
		n.traits = append(n.traits, "ran plain retry unheard")
	}
	n.describe(o)
	return retry.New(o)
}

func newWaiter[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := waiter.Options[T]{
		Name: n.name, MaxAttempts: w.between(1, 4), MaxWait: maybe(w.dice, w.ticks(1, 15)),
		MinDelay: w.ticks(0, 2), MaxDelay: w.ticks(2, 5), UseJitter: w.percent(30),
		Acceptors: []waiter.Acceptor[T]{{State: waiter.Success, Matcher: settled[T]}, {State: waiter.Failure, Matcher: hopeless[T]}},
	}
	n.maxCalls, n.repeat = o.MaxAttempts, telemetry.OnRetry
	if w.percent(30) {
		o.DelayGenerator = func(a predicate.Arguments[T]) (time.Duration, bool) { return w.generated(a.Context) }
	}
	if n.withHooks(telemetry.OnRetry) {
		o.OnProgress = func(e waiter.Progress[T]) { n.hook(e.Context, telemetry.OnRetry, resultOf(e.Outcome.Value)) }
	}
	n.describe(o)
	return waiter.New(o)
}

func newTimeout[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := timeout.Options[T]{Name: n.name, Timeout: w.ticks(1, 12)}
	if w.percent(20) {
		o.Timeout = maybe(w.dice, o.Timeout)
		o.TimeoutGenerator = func(ctx pipeline.Context) (time.Duration, bool) { return w.generated(ctx) }
	} else {
		n.timeout = o.Timeout
	}
	if n.withHooks(timeout.OnTimeout) {
		o.OnTimeout = func(e timeout.TimedOut) { n.hook(e.Context, timeout.OnTimeout, nil) }
	}
	n.describe(o)
	return timeout.New(o)
}

func breakerOptions[T any](w *world) breaker.Options[T] {
	o := breaker.Options[T]{
		ConsecutiveFailures: w.between(2, 5), IgnoreRetries: w.percent(20), BreakDuration: w.ticks(1, 6),
		MaxBreakDuration: maybe(w.dice, 10*tick), GracePeriod: maybe(w.dice, w.ticks(1, 8)),
		MaxWait: maybe(w.dice, w.ticks(1, 8)), RejectionDelay: maybe(w.dice, w.ticks(1, 4)),
		MaxQueue: w.between(0, 5), SuccessThreshold: w.between(0, 3), MaxConsecutiveFailures: w.between(0, 8), DryRun: w.percent(10),
	}
	if w.percent(50) {
		o.ConsecutiveFailures, o.FailureRatio, o.MinimumThroughput, o.SamplingDuration = 0, 0.5, 4, 20*tick
		o.SamplingCalls = w.between(0, 1) * 6
	}
	return o
}

func newBreaker[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := breakerOptions[T](w)
	o.Name, n.refusal = n.name, breaker.OnCircuitRejected
	switch w.between(1, 4) {
	case 1:
		o.ShouldHandle = handles[T](w)
		o.SlowCallRatio, o.SlowCallDuration, o.MinimumThroughput, o.SamplingDuration = 0.5, 3*tick, 4, 20*tick
	case 2:
		o.ShouldHandle = maybe(w.dice, handles[T](w))
		o.Circuits = breaker.NewCircuits(breaker.CircuitsOptions{Key: w.key, MaxKeys: maxKeys})
		n.traits = append(n.traits, "ran keyed breaker")
		w.configurable(func(d *dice) error {
			return o.Circuits.Configure(breaker.CircuitsOptions{Key: w.key, MaxKeys: d.between(1, 4)})
		})
	default:
		if !n.heard {
			n.traits = append(n.traits, "ran plain breaker unheard")
		}
	}
	if o.Circuits == nil {
		o.Circuit = new(breaker.Circuit)
		w.reloads = append(w.reloads, func(d *dice) { pick(d, o.Circuit.Isolate, o.Circuit.HoldClosed, o.Circuit.Close, o.Circuit.Close)() })
	}
	if w.percent(30) {
		o.BreakDurationGenerator = func(a predicate.Arguments[T]) (time.Duration, bool) { return w.generated(a.Context) }
	}
	state := breaker.Closed // has no lock, since the hooks of one circuit never overlap
	o.OnStateChange = maybe(w.dice, func(c breaker.StateChange) {
		if o.Circuit != nil {
			if c.From != state && w.strayPanics.Load() == 0 { // a listener's panic skips the hook
				w.failf("%s announced a change from %v after one to %v", n.name, c.From, state)
			}
			state = c.To
		}
		w.announced(c.Context)
	})
	n.describe(o)
	return breaker.New(o)
}

func newFallback[T any](n *node) pipeline.Strategy[T] {
	o := fallback.Options[T]{Name: n.name, ShouldHandle: maybe(n.w.dice, handles[T](n.w)), Action: replacement[T]}
	if n.withHooks(fallback.OnFallback) {
		o.OnFallback = func(a predicate.Arguments[T]) { n.hook(a.Context, fallback.OnFallback, resultOf(a.Outcome.Value)) }
	}
	n.describe(o)
	return fallback.New(o)
}

func newHedge[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := hedge.Options[T]{Name: n.name, MaxHedgedAttempts: w.between(1, 2), Delay: w.ticks(0, 4), ShouldHandle: maybe(w.dice, handles[T](w))}
	n.maxCalls, n.hedges, n.repeat = 1+o.MaxHedgedAttempts, true, hedge.OnHedging
	if o.Unbudgeted = w.percent(30); !o.Unbudgeted {
		o.Budget = newBudget(n)
	}
	if w.percent(30) {
		o.DelayGenerator = func(ctx pipeline.Context, _ int) (time.Duration, bool) { return w.generated(ctx) }
	}
	if n.withHooks(hedge.OnHedging) {
		o.OnHedging = func(e hedge.Hedging) { n.hook(e.Context, hedge.OnHedging, nil) }
	}
	o.Quantile = maybe(w.dice, 0.5)
	n.describe(o)
	return hedge.New(o)
}

// newLimiter never configures a limit above the one that it checks.
func newLimiter[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := limiter.Options[T]{Name: n.name}
	most, key, shares := w.between(1, 4), pick(w.dice, nil, nil, w.key), 1
	if key != nil {
		shares = 4 // Each key has a limit of its own, however full the table is.
	}
	n.refusal = limiter.OnRateLimiterRejected
	n.allows = func(inFlight int64) bool { return inFlight <= int64(most*shares) }
	switch n.kind {
	case "concurrency":
		o.Limiter = reconfigured(n, most, limiter.NewConcurrency, func(d *dice, limit int) limiter.ConcurrencyOptions {
			queue, tenant := w.queue(d)
			return limiter.ConcurrencyOptions{
				Limit: limit, MaxQueue: queue, MaxWait: maybe(d, d.ticks(1, 6)), Key: key, MaxKeys: maxKeys, Tenant: tenant, MaxTenants: d.between(0, 2),
			}
		})
	case "adaptive":
		o.Limiter = reconfigured(n, most, limiter.NewAdaptive, func(d *dice, limit int) limiter.AdaptiveOptions {
			wait := d.ticks(1, 6)
			queue, tenant := w.queue(d)
			return limiter.AdaptiveOptions{
				MinLimit: 1, MaxLimit: limit, MaxLatency: maybe(d, 3*tick), Key: key, MaxKeys: maxKeys,
				MaxQueue: queue, MaxWait: maybe(d, wait), OverloadWait: maybe(d, wait), Tenant: tenant, MaxTenants: d.between(0, 2),
			}
		})
	case "rate":
		const period = 4 * tick
		o.Limiter = reconfigured(n, most, limiter.NewRate, func(d *dice, limit int) limiter.RateOptions {
			return limiter.RateOptions{Limit: limit, Period: period, MaxQueue: d.between(0, 5), MaxWait: maybe(d, d.ticks(1, 6)), Key: key, MaxKeys: maxKeys}
		})
		n.allows = func(int64) bool {
			periods := float64(w.clock.Now().Sub(w.began)) / float64(period)
			return float64(n.calls.Load()) <= float64(most*shares)*(1+periods)+0.01
		}
	case "quota":
		o.Limiter = newQuota(n, most, key)
	}
	if o.DryRun = w.percent(10); o.DryRun {
		n.allows = nil
		n.describe("dry run")
	}
	if n.withHooks(limiter.OnRateLimiterRejected) {
		o.OnRejected = func(e limiter.Rejected) { n.hook(e.Context, limiter.OnRateLimiterRejected, nil) }
	}
	w.watch(o.Limiter.(telemetry.Gauger).Gauges) // also behind Adapt, which hides it
	return limiter.New(o)
}

// newQuota joins two rates and a concurrency limit. Calls settle, pause and lower the rates as they go.
func newQuota(n *node, most int, key func(context.Context) string) limiter.Limiter {
	w := n.w
	cost := func(ctx context.Context) int { return w.callback(ctx, "hook", nil).between(0, 4) }
	rate := func(cost func(context.Context) int, scale int) *limiter.Rate {
		return reconfigured(n, most, limiter.NewRate, func(d *dice, limit int) limiter.RateOptions {
			return limiter.RateOptions{
				Limit: scale * limit, Period: 4 * tick, MaxQueue: d.between(0, 5), MaxWait: maybe(d, d.ticks(1, 6)),
				Key: key, MaxKeys: maxKeys, Cost: cost, MaxPause: maybe(d, 2*tick),
			}
		})
	}
	requests, tokens := rate(nil, 2), rate(cost, 3)
	w.meters = append(w.meters, func(ctx context.Context, d *dice) {
		switch r := pick(d, requests, tokens); d.between(1, 8) {
		case 1:
			r.Pause(ctx, d.ticks(0, 4))
		case 2:
			r.PauseAll(ctx, d.ticks(0, 4))
		case 3:
			r.Observe(ctx, limiter.Quota{Remaining: d.between(0, 3), Limit: d.between(0, 10), Reset: d.ticks(0, 2)})
		default:
			tokens.Settle(ctx, d.between(0, 4), d.between(0, 4))
		}
	})
	return limiter.All(tokens, limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: most, MaxQueue: w.between(0, 5)}), requests)
}

// reconfigured makes a limiter whose options change while it is in use.
func reconfigured[O any, L interface{ Configure(O) error }](n *node, most int, create func(O) L, opts func(d *dice, limit int) O) L {
	first := opts(n.w.dice, most)
	n.describe(first)
	l := create(first)
	n.w.configurable(func(d *dice) error { return l.Configure(opts(d, d.between(1, most))) })
	return l
}

func newCache[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	store := reconfigured(n, 3, cache.NewStore, func(_ *dice, size int) cache.StoreOptions { return cache.StoreOptions{MaxSize: size} })
	o := cache.Options[T]{
		Name: n.name, Store: store, TTL: w.ticks(0, 4), MaxStale: maybe(w.dice, w.ticks(1, 30)),
		SoftTimeout: maybe(w.dice, w.ticks(1, 4)), MaxBackoff: w.ticks(1, 4),
		Key: func(ctx context.Context) string { return cacheKey(w.callback(ctx, "hook", nil)) },
	}
	if o.SoftTimeout > 0 { // This keeps its calls in the foreground, since none may outlive an execution here.
		_ = store.Shutdown(context.Background())
	}
	if w.percent(30) {
		lifetime := min(o.TTL, w.ticks(0, 4))
		o.Lifetime = func(T) (time.Duration, bool) { return lifetime, true }
		o.StaleAfterLifetime = w.percent(50)
	}
	if n.withHooks(cache.OnCacheStale) {
		o.OnStale = func(e cache.Stale) { n.hook(e.Context, cache.OnCacheStale, nil) }
	}
	w.meters = append(w.meters, func(_ context.Context, d *dice) {
		if d.percent(5) {
			store.InvalidateAll()
		} else if d.percent(10) {
			store.Invalidate(pick(d, "a", "b", "c"))
		}
	})
	w.watch(store.Gauges)
	n.maxCalls = 2 // A call that was cut short for a stale value is made again if that has been invalidated.
	n.describe(o)
	return borrowing[T]{Strategy: cache.New(o), n: n, opts: o}
}

func injection[T any](ctx pipeline.Context) (chaos.Injection[T], bool) {
	x := executionOf(ctx)
	x.w.callback(ctx, "hook", nil)
	return chaos.Injection[T]{
		Latency: maybe(x.dice, x.ticks(1, 5)), Err: pick(x.dice, nil, nil, chaos.ErrInjected),
		Result: maybe(x.dice, func() T { return any(x.newResult()).(T) }),
	}, x.percent(90)
}

func newChaos[T any](n *node) pipeline.Strategy[T] {
	o := chaos.Options[T]{Name: n.name, Enabled: true, InjectionRate: 0.4, Switch: new(chaos.Switch), Generator: injection[T]}
	o.Switch.Set(true)
	n.w.reloads = append(n.w.reloads, func(d *dice) { o.Switch.Set(d.percent(70)) })
	if n.withHooks(chaos.OnLatency, chaos.OnFault, chaos.OnOutcome) {
		o.OnInjected = func(e chaos.Injected) { n.hook(e.Context, e.Event, nil) }
	}
	n.describe(o)
	return chaos.New(o)
}

// callsOfAnAttempt is the most that a balancer makes: one for each endpoint, and one that may wait.
const callsOfAnAttempt = 4

// newPool keeps its names over reloads, since one that left and came back would be a fourth endpoint.
func newPool(w *world) *balancer.Pool {
	names := []string{"a", "b", "c"}[:w.between(1, 3)]
	opts := func(d *dice) balancer.PoolOptions {
		o := balancer.PoolOptions{ConsecutiveFailures: d.between(1, 3), BreakDuration: d.ticks(1, 4), MaxBreakDuration: 8 * tick, MaxRest: 6 * tick}
		o.MaxEjectedRatio = float64(d.between(0, 2)) / 2
		for _, name := range names {
			o.Endpoints = append(o.Endpoints, balancer.Endpoint{Name: name, Tier: d.between(0, 1), Weight: d.between(0, 3)})
		}
		return o
	}
	pool := balancer.NewPool(opts(w.dice))
	w.configurable(func(d *dice) error { return pool.Configure(opts(d)) })
	w.audits = append(w.audits, func() {
		for _, e := range pool.Endpoints() {
			if e.InFlight != 0 {
				w.failf("endpoint %s has %d calls in flight at the end", e.Name, e.InFlight)
			}
		}
	})
	return pool
}

func newBalancer[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := balancer.Options[T]{Name: n.name, Pool: newPool(w), ShouldHandle: maybe(w.dice, handles[T](w)), NoBreaker: w.percent(30)}
	o.Breaker, n.maxCalls = new(breakerOptions[T](w)), callsOfAnAttempt
	if w.percent(50) {
		o.OnStateChange = func(c balancer.StateChange) { w.callback(c.Context, "hook", nil) }
	}
	n.describe(o)
	return balancer.New(o)
}

func newStandard[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	o := standard.Defaults[T]()
	o.Name, o.ShouldHandle, o.Key, o.MaxKeys = n.name, maybe(w.dice, handles[T](w)), maybe(w.dice, w.key), maxKeys
	o.TotalTimeout, o.AttemptTimeout = w.ticks(6, 20), w.ticks(0, 6)
	o.Retry, o.Breaker = new(retryOptions[T](w)), new(breakerOptions[T](w))
	o.Budget.Capacity, o.Adaptive.MaxLimit = w.between(1, 20), w.between(2, 8)
	n.maxCalls = 1 + o.Retry.MaxRetryAttempts
	if w.percent(30) {
		o.Pool, n.maxCalls = newPool(w), n.maxCalls*callsOfAnAttempt
	}
	n.describe([]any{o, *o.Retry, *o.Breaker})
	return standard.New(o)
}
