package registry

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
)

// dependencyKey is the key function that a file calls "dependency".
func dependencyKey(ctx context.Context) string {
	if key := HandlingOf(pipeline.From(ctx)).Key; key != nil {
		return key(ctx)
	}
	return ""
}

// keyByDependency rebuilds the named pipeline with state for each dependency, and has later
// loads do the same. It returns what listeners have yet to be told.
func (r *Registry) keyByDependency(name string) (changes, error) {
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.byDependency[name] {
		return changes{}, nil
	}
	r.byDependency[name] = true
	current := *r.current.Load()
	d := decoder{Registry: r, keys: keyCache{}}
	rebuilt := d.takeOver(plan{pipelines: map[string][]step{name: slices.Clone(current[name].steps)}}, current)
	if rebuilt == nil {
		delete(r.byDependency, name)
		return changes{}, d.err("")
	}
	next := maps.Clone(current)
	next[name] = rebuilt[name]
	r.current.Store(&next)
	return changes{before: map[string]*loaded{name: current[name]}, after: rebuilt, gauges: r.gauges.Replace(gaugersOf(next))}, nil
}

// withDependencyKey returns the options of a built-in strategy, with dependencyKey wherever the
// file names no key for what is learned about a dependency. A rate or a concurrency limit is a
// number that the file states for all calls, so it is left as it is.
func withDependencyKey(options reflect.Value) reflect.Value {
	switch o := options.Interface().(type) {
	case retryOptions:
		o.Budget = budgetByDependency(o.Budget)
		return reflect.ValueOf(o)
	case hedgeOptions:
		o.Budget = budgetByDependency(o.Budget)
		return reflect.ValueOf(o)
	case breakerOptions:
		o.Circuits = cmp.Or(o.Circuits, &breaker.CircuitsOptions{Key: dependencyKey, MaxKeys: keyed.DefaultMax})
		return reflect.ValueOf(o)
	case adaptiveOptions:
		fillKey(&o.Key, &o.MaxKeys)
		return reflect.ValueOf(o)
	case standardOptions:
		fillKey(&o.Key, &o.MaxKeys)
		return reflect.ValueOf(o)
	}
	return options
}

func budgetByDependency(opts *budget.Options) *budget.Options {
	if opts != nil {
		opts = new(*opts)
		fillKey(&opts.Key, &opts.MaxKeys)
	}
	return opts
}

func fillKey(key *func(context.Context) string, maxKeys *int) {
	if *key == nil {
		*key, *maxKeys = dependencyKey, cmp.Or(*maxKeys, keyed.DefaultMax)
	}
}
