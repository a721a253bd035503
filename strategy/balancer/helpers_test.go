package balancer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

var errDown = errors.New("down")

type strategy = pipeline.Strategy[string]

func named(names ...string) (opts balancer.PoolOptions) {
	for _, name := range names {
		opts.Endpoints = append(opts.Endpoints, balancer.Endpoint{Name: name})
	}
	return opts
}

func poolOf(names ...string) *balancer.Pool { return balancer.NewPool(named(names...)) }

// tiersOf returns a pool with a tier for each name, in order.
func tiersOf(names ...string) *balancer.Pool {
	opts := named(names...)
	for i := range opts.Endpoints {
		opts.Endpoints[i].Tier = i
	}
	return balancer.NewPool(opts)
}

func over(pool *balancer.Pool) strategy { return balancer.New(balancer.Options[string]{Pool: pool}) }

func retries(n int) strategy {
	return retry.New(retry.Options[string]{MaxRetryAttempts: n, DelayGenerator: retry.HintedDelay[string]})
}

// rig runs requests in a synctest bubble, and records where their calls go.
type rig struct {
	t        *testing.T
	pipeline *pipeline.Pipeline[string]
	events   pipelinetest.Recorder
	route    func(request int) string // nil gives traffic no routes

	mu      sync.Mutex
	answers map[string]func(context.Context) error // An endpoint that has none succeeds.
	calls   []string
}

func newRig(t *testing.T, strategies ...strategy) *rig {
	r := &rig{t: t, answers: map[string]func(context.Context) error{}}
	opts := pipeline.Options{Randomizer: randomizer.Seeded(1), Listeners: []telemetry.Listener{&r.events}}
	r.pipeline = pipeline.Must(pipeline.New(opts, strategies...))
	return r
}

func (r *rig) set(answer func(context.Context) error, names ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		r.answers[name] = answer
	}
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return pipeline.From(ctx).Sleep(d) }
}

func (r *rig) operation(ctx context.Context) (string, error) {
	name := balancer.Chosen(ctx)
	r.mu.Lock()
	r.calls = append(r.calls, name)
	answer := r.answers[name]
	r.mu.Unlock()
	if answer != nil {
		if err := answer(ctx); err != nil {
			return "", err
		}
	}
	return name, nil
}

func (r *rig) request() (string, error) { return r.pipeline.Execute(r.t.Context(), r.operation) }

// takeCalls returns the endpoints that were called since it last ran.
func (r *rig) takeCalls() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

// traffic makes a request every 10 milliseconds for d, and counts the calls to each endpoint.
func (r *rig) traffic(d time.Duration) map[string]int {
	r.takeCalls()
	var wg sync.WaitGroup
	for i := range int(d / (10 * time.Millisecond)) {
		ctx := r.t.Context()
		if r.route != nil {
			ctx = pipeline.WithRoute(ctx, r.route(i))
		}
		wg.Go(func() { _, _ = r.pipeline.Execute(ctx, r.operation) })
		time.Sleep(10 * time.Millisecond)
	}
	wg.Wait()
	counts := map[string]int{}
	for _, name := range r.takeCalls() {
		counts[name]++
	}
	return counts
}

func stateOf(pool *balancer.Pool, name string) balancer.State {
	list := pool.Endpoints()
	return list[slices.IndexFunc(list, func(e balancer.EndpointState) bool { return e.Name == name })].State
}
