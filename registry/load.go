package registry

import (
	"context"
	"fmt"
	"iter"
	"log/slog"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events. Their Source.Strategy is "registry".
const (
	// OnReload follows each load that took effect, the first too. It is Information.
	OnReload = "OnReload"
	// OnReloadFailed follows each load that did not. It is Error.
	OnReloadFailed = "OnReloadFailed"
)

// Load puts in force the pipelines in data, which is YAML or JSON, in place of
// those of the last load. Calls in flight finish on the old ones. If it returns an
// error, such as a [*FileError], nothing has changed. Listeners get ctx.
//
// Concurrent loads take turns, so a hook that a hold of the file sets off must not load. A load takes at most 210 MiB.
func (r *Registry) Load(ctx context.Context, data []byte) error {
	return r.load(ctx, "", func() ([]byte, error) { return data, nil })
}

// LoadFile is [Registry.Load] for the file at path. On Linux it first gives a writer that has the file open 2 seconds to finish.
func (r *Registry) LoadFile(ctx context.Context, path string) error {
	return r.load(ctx, path, func() ([]byte, error) { return readClosed(pipeline.From(ctx), path) })
}

func (r *Registry) load(ctx context.Context, path string, read func() ([]byte, error)) error {
	if !r.made() {
		return errNotMade
	}
	changed, err := r.replace(pipeline.From(ctx).Context, path, read)
	gauges.Show(changed.gauges, r.opts.Listeners)

	e := telemetry.Event{Name: OnReload, Class: telemetry.ClassReload}
	if err != nil {
		e.Name, e.Severity, e.Err = OnReloadFailed, telemetry.Error, err
	}
	if path != "" {
		e.Attrs = []slog.Attr{slog.String("file.path", path)}
	}
	if err == nil {
		r.announce(ctx, changed, e)
	} else {
		r.reportOwn(ctx, e)
	}
	return err
}

// reportOwn reports an event of the registry itself.
func (r *Registry) reportOwn(ctx context.Context, e telemetry.Event) {
	e.Source = telemetry.Source{Pipeline: r.opts.Name, Instance: r.opts.Instance, Strategy: "registry"}
	r.report(ctx, e)
}

func (r *Registry) report(ctx context.Context, e telemetry.Event) {
	if r.opts.SeverityOf != nil {
		e.Severity = r.opts.SeverityOf(e)
	}
	if e.Severity > telemetry.None {
		for _, l := range r.opts.Listeners {
			l.Handle(pipeline.From(ctx).Context, e)
		}
	}
}

// replace parses, validates and commits a file, and calls no listener. It returns what listeners have yet to be told.
func (r *Registry) replace(ctx context.Context, path string, read func() ([]byte, error)) (_ changes, err error) {
	r.loading.Lock() // The read is under the lock, or an older file could be applied last.
	defer r.loading.Unlock()
	defer func() {
		r.addresses.keepOnly(r.File().queries)
		r.noteLoad(path, err)
	}()
	data, err := read()
	r.tried.Store(new(versionOf(data, err)))
	if err != nil {
		return changes{}, fmt.Errorf("registry: %w", err)
	}
	d := decoder{Registry: r, keys: keyCache{}}
	plan := d.file(data)

	old, timeout := r.File(), lookupTimeout
	if old.pipelines == nil {
		timeout = patientLookupTimeout
	}
	var unresolved []telemetry.Event
	if len(d.problems) == 0 {
		unresolved = r.addresses.lookUpNew(ctx, plan.queries, timeout)
		if err := r.addresses.requireResolved(plan, old); err != nil {
			return changes{}, err
		}
	}

	next, err := d.commit(plan, old, path)
	if err != nil {
		return changes{}, err
	}
	held := r.holdAhead(ctx, next) // This is outside mu, since it runs hooks.
	r.current.Store(next)
	return changes{held: held, before: old, after: next, gauges: r.gauges.Replace(gaugersOf(next.pipelines)), unresolved: unresolved}, nil
}

// noteLoad keeps the outcome of a load for snapshots. The caller holds r.loading.
func (r *Registry) noteLoad(path string, err error) {
	load := inspect.Load{Path: path}
	if err == nil {
		load.Loaded = r.now()
	} else {
		load.Failed, load.Error = r.now(), redact.Error(err.Error())
		if last := r.lastLoad.Load(); last != nil {
			load.Loaded = last.Loaded
		}
	}
	r.lastLoad.Store(&load)
}

// commit validates p and, if it is good, gives the state that is kept from old its new options.
func (d *decoder) commit(p plan, old *File, path string) (*File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next, pending := d.validate(p, old)
	if len(d.problems) == 0 {
		d.commitCustom(next, old, p.at)
	}
	if err := d.err(path); err != nil {
		return nil, err
	}
	pending.Commit()
	d.committed = next
	return next, nil
}

func gaugersOf(pipelines map[string]*loaded) iter.Seq2[telemetry.Source, telemetry.Gauger] {
	return func(yield func(telemetry.Source, telemetry.Gauger) bool) {
		for _, l := range pipelines {
			for source, g := range l.whole.Gaugers() {
				if !yield(source, g) {
					return
				}
			}
		}
	}
}
