package pipelinetest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

type (
	pctx     = pipeline.Context
	next     = pipeline.Next[int]
	result   = outcome.Outcome[int]
	strategy = pipeline.StrategyFunc[int]
	factory  = func() pipeline.Strategy[int]
)

func stateless(s strategy) factory { return func() pipeline.Strategy[int] { return s } }

// retrying tries three times, with pause between, until it gets a value above 2.
func retrying(pause func(pctx, next, result) error) factory {
	return stateless(func(ctx pctx, n next) result {
		for i := 0; ; i++ {
			out := n.Call(ctx)
			if i == 2 || out.Value > 2 || !ctx.Repeatable() || ctx.IsCancellation(out.Err) {
				return out
			}
			if err := pause(ctx, n, out); err != nil {
				return result{Err: err}
			}
		}
	})
}

func pause(ctx pctx, n next, out result) error {
	n.Discard(out)
	_ = ctx.Sleep(time.Second)
	return outcome.Canceled(ctx, out.Err)
}

func afterCall(change func(pctx, next, result) result) factory {
	return stateless(func(ctx pctx, n next) result { return change(ctx, n, n.Call(ctx)) })
}

// limited queues for one of two permits, which call must release.
func limited(call func(ctx pctx, n next, release func()) result) factory {
	return func() pipeline.Strategy[int] {
		permits := make(chan struct{}, 2)
		return strategy(func(ctx pctx, n next) result {
			select {
			case permits <- struct{}{}:
				return call(ctx, n, func() { <-permits })
			case <-ctx.Done():
			case <-ctx.Draining():
			}
			return result{Err: outcome.Canceled(ctx, nil)}
		})
	}
}

func breaker() pipeline.Strategy[int] {
	var until atomic.Int64
	return strategy(func(ctx pctx, n next) result {
		if ctx.Clock().Now().UnixNano() < until.Load() {
			return result{Err: outcome.ErrRejected}
		}
		out := n.Call(ctx)
		if out.Err != nil {
			until.Store(ctx.Clock().Now().Add(time.Minute).UnixNano())
		}
		return out
	})
}

func timeout(ctx pctx, n next) result {
	inner, cancel := ctx.WithTimeout(time.Second, nil)
	defer cancel()
	return n.Call(inner)
}

// race makes two calls at once and returns the first success.
func race(ctx pctx, n next) result {
	if ctx.Err() != nil {
		return result{Err: outcome.Canceled(ctx, nil)}
	}
	type ending struct {
		out      result
		returned bool
		panicked any
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	endings := make(chan ending)
	for range 2 {
		go func() {
			var e ending
			defer func() { e.panicked = recover(); endings <- e }()
			e.out = n.Call(ctx.WithContext(inner))
			e.returned = true
		}()
	}
	first := <-endings
	cancel()
	second := <-endings
	if first.returned && (!second.returned || first.out.Err != nil && second.out.Err == nil) {
		first, second = second, first
	}
	if second.returned {
		n.Discard(second.out)
	}
	if first.panicked != nil {
		panic(first.panicked)
	}
	if !first.returned {
		runtime.Goexit()
	}
	return first.out
}

func stack(layers ...factory) factory {
	return func() pipeline.Strategy[int] {
		var list []pipeline.Strategy[int]
		for _, layer := range layers {
			list = append(list, layer())
		}
		return pipeline.Must(pipeline.New(pipeline.Options{}, list...)).AsStrategy()
	}
}

func TestCheckAcceptsSoundStrategies(t *testing.T) {
	fallback := afterCall(func(ctx pctx, _ next, out result) result {
		if out.Err != nil && ctx.Err() == nil {
			return result{Value: -1}
		}
		return out
	})
	limiter := limited(func(ctx pctx, n next, release func()) result { defer release(); return n.Call(ctx) })
	for name, newStrategy := range map[string]factory{
		"passthrough": stack(),
		"retry":       retrying(pause),
		"timeout":     stateless(timeout),
		"breaker":     breaker,
		"fallback":    fallback,
		"hedge":       stateless(race),
		"limiter":     limiter,
		"chaos": stateless(func(ctx pctx, n next) result {
			if ctx.Randomizer().Float64() < 0.5 {
				return result{Err: errors.New("injected")}
			}
			return n.Call(ctx)
		}),
		"latency": stateless(func(ctx pctx, n next) result {
			if err := ctx.Sleep(time.Minute); err != nil {
				return result{Err: err}
			}
			return n.Call(ctx)
		}),
		"stack":                 stack(fallback, limiter, retrying(pause), breaker, stateless(timeout)),
		"retry around fallback": stack(retrying(pause), fallback),
	} {
		t.Run(name, func(t *testing.T) { Check(t, newStrategy) })
	}
}

func TestCheckSaysWhatABrokenStrategyDoesWrong(t *testing.T) {
	detached := stateless(func(ctx pctx, n next) result { return n.Call(ctx.WithContext(context.WithoutCancel(ctx))) })
	endless := stateless(func(ctx pctx, n next) result {
		for {
			if out := n.Call(ctx); out.Err == nil {
				return out
			}
		}
	})
	background := func(ctx pctx, n next, giveUp <-chan time.Time) result {
		c := make(chan result, 1)
		go func() { c <- n.Call(ctx) }()
		select {
		case out := <-c:
			return out
		case <-giveUp:
			return result{Err: context.DeadlineExceeded}
		}
	}
	recovering := func(handle func(any)) factory {
		return stateless(func(ctx pctx, n next) result {
			defer func() {
				if v := recover(); v != nil {
					handle(v)
				}
			}()
			return n.Call(ctx)
		})
	}
	for _, tc := range []struct {
		rule, want  string
		newStrategy factory
	}{
		{"CanceledBefore", "operation ran although", detached},
		{"CanceledBefore", "started a call after", endless},
		{"CanceledBefore", "is nil", func() pipeline.Strategy[int] { return nil }},
		{"CanceledBefore", "building the strategy panicked", func() pipeline.Strategy[int] { panic("oops") }},
		{"CanceledBefore", "strategy panicked: oops", stateless(func(pctx, next) result { panic("oops") })},
		{"CanceledDuringCall", "does not return", detached},
		{"CanceledDuringCall", "turned into a success", afterCall(func(pctx, next, result) result { return result{} })},
		{"CanceledDuringCall", "does not match context.Canceled", afterCall(func(pctx, next, result) result { return result{Err: errors.New("failed")} })},
		{"CanceledWithOpaqueError", "started a call after", retrying(func(pctx, next, result) error { return nil })},
		{"CanceledDuringWait", "does not return", retrying(func(pctx, next, result) error { time.Sleep(time.Second); return nil })},
		{"CanceledDuringWait", "lost the last failure", retrying(func(ctx pctx, _ next, _ result) error { return ctx.Sleep(time.Second) })},
		{"CanceledDuringWait", "lost the context's cause", retrying(func(ctx pctx, _ next, _ result) error { _ = ctx.Sleep(time.Second); return ctx.Err() })},
		{"SuccessSurvivesCancellation", "overwritten", afterCall(func(ctx pctx, _ next, out result) result { return outcome.Of(out.Value, ctx.Err()) })},
		{"UnrepeatableRunsOnce", "marked unrepeatable", afterCall(func(ctx pctx, n next, out result) result {
			if out.Err == nil || ctx.Err() != nil {
				return out
			}
			return n.Call(ctx)
		})},
		{"Drain", "cancelled the call", stateless(func(ctx pctx, n next) result {
			inner, cancel := context.WithCancel(ctx)
			defer cancel()
			go func() {
				select {
				case <-ctx.Draining():
					cancel()
				case <-inner.Done():
				}
			}()
			return n.Call(ctx.WithContext(inner))
		})},
		{"Drain", "does not return", retrying(func(ctx pctx, n next, out result) error {
			n.Discard(out)
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
			return outcome.Canceled(ctx, out.Err)
		})},
		{"Drain", "turned into a success", afterCall(func(ctx pctx, _ next, out result) result {
			if out.Err != nil && ctx.Sleep(time.Second) != nil {
				return result{Err: ctx.Err()}
			}
			return out
		})},
		{"Drain", "does not match outcome.ErrDrained", afterCall(func(ctx pctx, _ next, out result) result { _ = ctx.Sleep(time.Second); return out })},
		{"Drain", "lost the last failure", retrying(func(ctx pctx, n next, out result) error { n.Discard(out); return ctx.Sleep(time.Second) })},
		{"Drain", "select on Draining in a queue", func() pipeline.Strategy[int] {
			permits := make(chan struct{}, 100)
			return strategy(func(ctx pctx, n next) result {
				select {
				case permits <- struct{}{}:
					defer func() { <-permits }()
					return n.Call(ctx)
				case <-ctx.Done():
					return result{Err: outcome.Canceled(ctx, nil)}
				}
			})
		}},
		{"PanicAndGoexit", "Goexit: it did not reach the caller", stateless(func(ctx pctx, n next) result { return background(ctx, n, nil) })},
		{"PanicAndGoexit", "panics: it did not reach the caller", recovering(func(any) {})},
		{"PanicAndGoexit", "another value", recovering(func(v any) { panic(fmt.Sprint(v)) })},
		{"PanicAndGoexit", "admits no calls", limited(func(ctx pctx, n next, release func()) result { out := n.Call(ctx); release(); return out })},
		{"ResultsHaveOneOwner", "neither returned", retrying(func(ctx pctx, _ next, _ result) error { return ctx.Sleep(time.Second) })},
		{"ResultsHaveOneOwner", "discarded 2 times", retrying(func(ctx pctx, n next, out result) error { n.Discard(out); return pause(ctx, n, out) })},
		{"ResultsHaveOneOwner", "both discarded and returned", afterCall(func(_ pctx, n next, out result) result { n.Discard(out); return out })},
		{"NothingOutlivesExecute", "a goroutine outlived", afterCall(func(ctx pctx, _ next, out result) result { go func() { <-ctx.Done() }(); return out })},
		{"NothingOutlivesExecute", "timer(s)", afterCall(func(ctx pctx, _ next, out result) result { ctx.Clock().NewTimer(time.Hour); return out })},
		{"NothingOutlivesExecute", "call(s) outlived", stateless(func(ctx pctx, n next) result { return background(ctx, n, time.After(time.Second)) })},
		{"NothingOutlivesExecute", "child context", stateless(func(ctx pctx, n next) result {
			inner, cancel := context.WithCancel(ctx)
			_ = cancel
			return n.Call(ctx.WithContext(inner))
		})},
		{"NothingOutlivesExecute", "admits no calls", limited(func(ctx pctx, n next, release func()) result {
			out := n.Call(ctx)
			if ctx.Err() == nil {
				release()
			}
			return out
		})},
		{"ContextValues", "lacks the values", stateless(func(ctx pctx, n next) result { return n.Call(ctx.WithContext(context.Background())) })},
		{"ConcurrentUse", "neither returned", func() pipeline.Strategy[int] {
			var last atomic.Pointer[result] // shared by mistake
			return afterCall(func(ctx pctx, _ next, out result) result {
				last.Store(&out)
				_ = ctx.Sleep(time.Second)
				return *last.Load()
			})()
		}},
	} {
		t.Run(tc.rule+"/"+tc.want, func(t *testing.T) {
			r := rules()[slices.IndexFunc(rules(), func(r rule) bool { return r.name == tc.rule })]
			require.ErrorContains(t, r.check(checker{t: t, newStrategy: tc.newStrategy, stall: time.Minute}), tc.want)
		})
	}
}

func TestCheckReportsAMutexHeldAcrossACall(t *testing.T) {
	var mu sync.Mutex
	locked := stateless(func(ctx pctx, n next) result {
		mu.Lock()
		defer mu.Unlock()
		return n.Call(ctx)
	})
	require.ErrorContains(t, concurrentUse(checker{t: t, newStrategy: locked, stall: 50 * time.Millisecond}), "holds a mutex")
}
