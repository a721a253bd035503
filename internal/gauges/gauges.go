// Package gauges shows the gauges of a pipeline or a registry to the listeners
// that read them.
package gauges

import (
	"cmp"
	"iter"
	"reflect"
	"sync/atomic"
	"weak"

	"github.com/holdfast/holdfast/telemetry"
)

// Set keeps the gauges of one owner, by source. Listeners point into it weakly,
// so they keep no dropped owner alive. The zero Set is empty.
type Set struct{ sources map[telemetry.Source]*Source }

// Source is the strategies that share one [telemetry.Source]. They are read
// together, or one would hide the others.
type Source struct {
	name    telemetry.Source
	gaugers atomic.Pointer[[]telemetry.Gauger] // nil once the source has left its Set
}

// Replace makes all the content of s, and returns the sources that are new to it.
// A source that stays keeps its reader, so no listener reads an old strategy
// beside the new one. Calls of Replace must not overlap.
func (s *Set) Replace(all iter.Seq2[telemetry.Source, telemetry.Gauger]) (added []*Source) {
	gaugers := make(map[telemetry.Source][]telemetry.Gauger)
	next := make(map[telemetry.Source]*Source)
	for name, g := range all {
		gaugers[name] = append(gaugers[name], g)
		next[name] = cmp.Or(next[name], s.sources[name])
		if next[name] == nil {
			next[name] = &Source{name: name}
			added = append(added, next[name])
		}
	}
	for name, source := range next {
		source.gaugers.Store(new(gaugers[name]))
	}
	for name, source := range s.sources {
		if next[name] == nil {
			source.gaugers.Store(nil)
		}
	}
	s.sources = next
	return added
}

// Show gives the sources to each listener that is a [telemetry.Watcher]. Call it
// outside any lock.
func Show(sources []*Source, listeners []telemetry.Listener) {
	for _, l := range listeners {
		if w, ok := l.(telemetry.Watcher); ok {
			for _, source := range sources {
				w.Watch(source.name, reader(weak.Make(source)))
			}
		}
	}
}

func reader(ref weak.Pointer[Source]) func() ([]telemetry.Gauge, bool) {
	return func() (readings []telemetry.Gauge, ok bool) {
		source := ref.Value()
		if source == nil {
			return nil, false
		}
		gaugers := source.gaugers.Load()
		if gaugers == nil {
			return nil, false
		}
		for _, g := range *gaugers {
			readings = appendReadings(readings, g)
		}
		return readings, true
	}
}

// HasOwner reports whether r has an Owner that can be compared with another.
func HasOwner(r telemetry.Gauge) bool { return r.Owner != nil && reflect.ValueOf(r.Owner).Comparable() }

// appendReadings appends the readings of g, less those of an owner that another strategy has given.
func appendReadings(readings []telemetry.Gauge, g telemetry.Gauger) []telemetry.Gauge {
	type key struct {
		owner                 any
		name, state, endpoint string
	}
	given := make(map[key]bool, len(readings))
	for _, r := range readings {
		if HasOwner(r) {
			given[key{r.Owner, r.Name, r.State, r.Endpoint}] = true
		}
	}
	for _, r := range g.Gauges() {
		if !HasOwner(r) || !given[key{r.Owner, r.Name, r.State, r.Endpoint}] {
			readings = append(readings, r)
		}
	}
	return readings
}
