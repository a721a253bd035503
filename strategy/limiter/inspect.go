package limiter

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/strategy/limiter/internal/bucket"
)

func (s *strategy[T]) summary() string {
	if l, ok := s.Limiter.(fmt.Stringer); ok && !check.IsNil(l) {
		return l.String()
	}
	return ""
}

func (s *strategy[T]) Inspect() inspect.Details {
	own := inspect.Details{Name: s.Name, Kind: "limiter", Summary: s.summary(), Settings: options.Settings("", s.Options), DryRun: s.DryRun}
	d := options.WithPart(own, detailsOf(s.Limiter))
	if s.DryRun {
		d.Bounds, d.States = options.SameBounds, neverFailing(d.States)
	}
	return d
}

// neverFailing returns the states as a dry run has them, which turns no call away.
func neverFailing(states iter.Seq[inspect.State]) iter.Seq[inspect.State] {
	if states == nil {
		return nil
	}
	return func(yield func(inspect.State) bool) {
		for s := range states {
			s.Health = min(s.Health, inspect.Degraded)
			if !yield(s) {
				return
			}
		}
	}
}

func detailsOf(l Limiter) inspect.Details {
	if check.IsNil(l) {
		return inspect.Details{}
	}
	d := gauges.Details(l, "limiter")
	if d.Bounds == nil {
		d.Bounds = func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return inner.WithCaveat("a limiter of the program's own is taken to make no call wait")
		}
	}
	return d
}

// Inspect puts the place of each limiter in All before its settings and the fields of its warnings.
func (a *all) Inspect() inspect.Details {
	d := inspect.Details{Bounds: options.SameBounds, Measure: a.Gauges}
	for i, l := range a.given {
		if reflect.ValueOf(l).Comparable() && slices.Contains(a.given[:i], l) {
			continue // One that is given twice counts once.
		}
		prefix, own := fmt.Sprintf("All[%d].", i), detailsOf(l)
		part := own
		part.Settings = nil
		for _, s := range own.Settings {
			part.Settings = append(part.Settings, inspect.Setting{Name: prefix + s.Name, Value: s.Value})
		}
		if own.Warnings != nil {
			part.Warnings = func(at inspect.Place) (list []inspect.Warning) {
				for _, w := range own.Warnings(at) {
					list = append(list, inspect.Warning{Field: strings.TrimSuffix(prefix+w.Field, "."), Cause: w.Cause})
				}
				return list
			}
		}
		d = options.WithPart(d, part)
	}
	return d
}

// sharedByEndpoints warns of a limit with no keys inside a balancer.
func sharedByEndpoints(at inspect.Place, keyed bool) []inspect.Warning {
	if name := at.NearestOuter("balancer"); name != "" && !keyed {
		return []inspect.Warning{options.Warnf("", "has no Key inside %s, so it refuses one call again for each endpoint: put it outside", name)}
	}
	return nil
}

// statesOf returns the state of each of the loads.
func statesOf[L any](loads iter.Seq2[string, L], state func(L) inspect.State) iter.Seq[inspect.State] {
	return func(yield func(inspect.State) bool) {
		for key, l := range loads {
			s := state(l)
			s.Key = key
			if !yield(s) {
				return
			}
		}
	}
}

// Inspect gives the settings, and the calls in flight and queued for each key.
func (c *Concurrency) Inspect() inspect.Details {
	opts, _ := c.settings.Load()
	return inspect.Details{
		Settings: options.Settings("", *opts),
		Bounds: func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return options.Queued(inner, opts.MaxQueue, opts.MaxWait)
		},
		Warnings: func(at inspect.Place) []inspect.Warning {
			return slices.Concat(options.Unused("", *opts, ConcurrencyDefaults()), sharedByEndpoints(at, opts.Key != nil))
		},
		States: statesOf(c.states.Listed(opts.Key != nil), func(state *concurrencyState) inspect.State {
			l := state.load(opts)
			s := inspect.State{Kind: "concurrency", Status: "available", Readings: l.readings()}
			if l.inFlight >= l.limit {
				s.Status, s.Health = "full", inspect.Degraded
				s.Reason = fmt.Sprintf("%s in flight and %s (Limit is %d, MaxQueue is %d)",
					options.Plural(l.inFlight, "call is", "calls are"), options.Plural(l.queued, "waits", "wait"), opts.Limit, opts.MaxQueue)
			}
			return s
		}),
	}
}

// Inspect gives the settings, and the limit and the calls in flight and queued for each key.
func (a *Adaptive) Inspect() inspect.Details {
	opts, _ := a.settings.Load()
	return inspect.Details{
		Settings: options.Settings("", *opts),
		Bounds: func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return options.Queued(inner, opts.MaxQueue, opts.MaxWait)
		},
		Warnings: func(at inspect.Place) []inspect.Warning {
			list := slices.Concat(options.Unused("", *opts, AdaptiveDefaults()), sharedByEndpoints(at, opts.Key != nil))
			if name := at.NearestInner("retry", "waiter"); name != "" {
				list = append(list, options.Warnf("", "is around %s, so it takes the waits between attempts for the dependency's latency: put it inside", name))
			}
			return list
		},
		States: statesOf(a.states.Listed(opts.Key != nil), func(state *adaptiveState) inspect.State {
			l := state.load(opts)
			s := inspect.State{Kind: "adaptive", Status: "watching", Readings: l.readings()}
			s.Reason = state.whyLimited()
			if s.Reason != "" {
				s.Status, s.Health = "limiting", inspect.Degraded
			}
			return s
		}),
	}
}

// rounded keeps the digits of d that a reader cares for.
func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

// Inspect gives the settings, and the tokens and the calls queued for each key and [Scope]. Of those
// beyond MaxKeys, none is listed.
func (r *Rate) Inspect() inspect.Details {
	opts, _ := r.settings.Load()
	return inspect.Details{
		Settings: options.Settings("", *opts),
		Bounds: func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return options.Queued(inner, opts.MaxQueue, opts.MaxWait)
		},
		Warnings: func(at inspect.Place) []inspect.Warning {
			return slices.Concat(options.Unused("", *opts, RateDefaults()), sharedByEndpoints(at, opts.Key != nil))
		},
		States: statesOf(r.stocks(opts.Key != nil), func(l bucket.Stock) inspect.State {
			s := inspect.State{Kind: "rate", Status: "available", Readings: []inspect.Reading{{Name: "tokens", Value: l.Tokens}, {Name: "queued", Value: float64(l.Queued)}}}
			if opts.Cost != nil {
				s.Kind = "quota"
			}
			switch {
			case l.Paused > 0:
				s.Status, s.Health, s.Reason = "paused", inspect.Failing, explainStock(l, opts)
			case l.Queued > 0 || l.Tokens < 0 || l.Refusing:
				s.Status, s.Health, s.Reason = "spent", inspect.Degraded, explainStock(l, opts)
			}
			return s
		}),
	}
}

// stocks yields the stock of each key, and then of each scope.
func (r *Rate) stocks(hasKeys bool) iter.Seq2[string, bucket.Stock] {
	return func(yield func(string, bucket.Stock) bool) {
		for key, l := range r.buckets.Listed(hasKeys) {
			if !yield(key, l) {
				return
			}
		}
		r.scopes.Listed(true)(yield)
	}
}
