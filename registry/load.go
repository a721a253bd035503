package registry

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"os"

	"github.com/holdfast/holdfast/internal/gauges"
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
// Concurrent loads take turns. A first load at the file's limits peaks below 64 MiB, and a file with
// far too many values can take 210 MiB before it is refused.
func (r *Registry) Load(ctx context.Context, data []byte) error {
	return r.load(ctx, "", func() ([]byte, error) { return data, nil })
}

// LoadFile is [Registry.Load] for the file at path.
func (r *Registry) LoadFile(ctx context.Context, path string) error {
	return r.load(ctx, path, func() ([]byte, error) {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }() // it was only read
		return readLimited(f)
	})
}

func (r *Registry) load(ctx context.Context, path string, read func() ([]byte, error)) error {
	if !r.made() {
		return errNotMade
	}
	changed, err := r.replace(path, read)
	gauges.Show(changed.gauges, r.opts.Listeners)

	e := telemetry.Event{Name: OnReload, Class: telemetry.ClassReload, Source: telemetry.Source{Pipeline: r.opts.Name, Instance: r.opts.Instance, Strategy: "registry"}}
	if err != nil {
		e.Name, e.Severity, e.Err = OnReloadFailed, telemetry.Error, err
	}
	if path != "" {
		e.Attrs = []slog.Attr{slog.String("file.path", path)}
	}
	r.report(ctx, e)
	r.announce(ctx, changed)
	return err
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

// replace does the part of a load that needs the locks, and calls no listener. It
// returns what listeners have yet to be told.
func (r *Registry) replace(path string, read func() ([]byte, error)) (changes, error) {
	r.loading.Lock() // The read is under the lock, or an older file could be applied last.
	defer r.loading.Unlock()
	data, err := read()
	if err != nil {
		return changes{}, fmt.Errorf("registry: %w", err)
	}
	d := decoder{Registry: r, keys: keyCache{}}
	plan := d.file(data)

	r.mu.Lock()
	defer r.mu.Unlock()
	old := *r.current.Load()
	d.requireInUse(plan)
	if len(d.problems) == 0 {
		d.requireUsableEndpoints(plan, old)
	}
	if err := d.err(path); err != nil {
		return changes{}, err
	}

	next := d.takeOver(plan, old)
	if next == nil {
		return changes{}, d.err(path)
	}
	r.current.Store(&next)
	return changes{before: old, after: next, gauges: r.gauges.Replace(gaugersOf(next))}, nil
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
