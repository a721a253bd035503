// Package registry keeps pipelines by name, reads them from a YAML or JSON file,
// and reads the file again while they run.
//
// [New] takes what code offers the file: functions, custom strategies and
// ready-made pipelines. [Registry.LoadFile] reads the file, and [Get] returns a
// pipeline that follows every later load. A strategy that keeps its name and kind
// keeps its state, and a bad file changes nothing. [Registry.Follow] loads it whenever it changes.
package registry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/pipeline"
)

var errNotMade = errors.New("registry: the Registry is nil or was not made by New")

// Registry is a set of named pipelines. It is safe for concurrent use. Make one
// with [New].
type Registry struct {
	opts pipeline.Options
	// These three do not change after New.
	funcs map[string]any
	kinds map[string]kind
	coded map[string]any // each a *pipeline.Pipeline of some type

	loading    sync.Mutex // locked from reading a file until it is in force
	mu         sync.Mutex // keeps Get from handing out what a load is dropping
	committed  *File      // the file in force, or the one that is about to be; mu guards it
	inUse      map[string]bool
	validators map[string]func(string) error // each pipeline's latest ValidateEndpoint; mu guards it
	gauges     gauges.Set
	addresses  addresses
	current    atomic.Pointer[File]
	tried      atomic.Pointer[version] // by the last load, good or bad
	lastLoad   atomic.Pointer[inspect.Load]

	retryOverrides sync.Map // from a pipeline's name to its *pipeline.Override
}

// Entry is something that code puts in a registry under a name. [Func],
// [Strategy], [Pipeline] and [Resolver] make one. A function or strategy hides a built-in one
// of the same name.
type Entry struct {
	sort, name string
	add        func(*Registry) error
}

// New returns a registry with the entries, and no file yet. Each pipeline gets
// opts under its own name, so opts.Name labels only the events of loads.
func New(opts pipeline.Options, entries ...Entry) (*Registry, error) {
	if _, err := pipeline.New[any](opts); err != nil {
		return nil, fmt.Errorf("registry: %w", err)
	}
	opts.Listeners = slices.Clone(opts.Listeners)
	r := &Registry{opts: opts, funcs: builtinFuncs(), kinds: builtinKinds(), coded: map[string]any{}, inUse: map[string]bool{}}
	r.validators, r.addresses.answers = map[string]func(string) error{}, map[query]answer{}
	r.committed = &File{registry: r}
	r.current.Store(r.committed)
	r.tried.Store(new(version))

	var errs []error
	taken := make(map[[2]string]bool)
	for i, e := range entries {
		var err error
		switch id := [2]string{e.sort, e.name}; {
		case e.name == "":
			err = errors.New("has no name")
		case taken[id]:
			err = errors.New("has the name of an earlier one")
		default:
			taken[id], err = true, e.add(r)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("registry: entry %d, %s %q: %w", i+1, cmp.Or(e.sort, "zero Entry"), e.name, err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return r, nil
}

// Pipeline names a pipeline that is built in code, which no file can replace.
// [Get] gives it for the result type T, or for every type if T is any. Its
// strategies are used as they are, whatever the [Handling].
func Pipeline[T any](name string, strategies ...pipeline.Strategy[T]) Entry {
	return Entry{"pipeline", name, func(r *Registry) (err error) {
		r.coded[name], err = pipeline.New(r.optionsFor(name), strategies...)
		return err
	}}
}

// Names lists the pipelines, sorted.
func (r *Registry) Names() []string {
	if !r.made() {
		return nil
	}
	return r.File().names()
}

// names returns those of the pipelines of f and of code, sorted.
func (f *File) names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.registry.coded)), maps.Keys(f.pipelines))
	slices.Sort(names)
	return names
}

func (r *Registry) made() bool { return r != nil && r.current.Load() != nil }

func (r *Registry) optionsFor(name string) pipeline.Options {
	opts := r.opts
	opts.Name, opts.RetryOverride = name, r.retryOverride(name)
	return opts
}
