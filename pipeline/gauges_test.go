package pipeline_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// level is a strategy with one constant gauge.
type level struct {
	pipeline.Strategy[int]
	value int64
}

func (l level) Gauges() []telemetry.Gauge { return []telemetry.Gauge{{Name: "level", Value: l.value}} }

func gauged(value int64) pipeline.Strategy[int] { return level{twice[int](), value} }

type watcher struct {
	sources []telemetry.Source
	reads   []func() ([]telemetry.Gauge, bool)
}

func (*watcher) Handle(context.Context, telemetry.Event) {}

func (w *watcher) Watch(source telemetry.Source, read func() ([]telemetry.Gauge, bool)) {
	w.sources, w.reads = append(w.sources, source), append(w.reads, read)
}

func (w *watcher) options(name string) pipeline.Options {
	return pipeline.Options{Name: name, Listeners: append(quiet().Listeners, w)}
}

func TestWatcherIsToldOnceOfEachSourceWithGauges(t *testing.T) {
	var w watcher
	p := build(t, w.options("p"), gauged(1), twice[int](), pipeline.Named("own", gauged(2)), gauged(3))
	p = p.WithDiscard(func(int) {})
	require.Equal(t, []telemetry.Source{{Pipeline: "p", Strategy: "custom"}, {Pipeline: "p", Strategy: "own"}}, w.sources)
	gauges, ok := w.reads[0]()
	assert.True(t, ok)
	assert.Equal(t, []telemetry.Gauge{{Name: "level", Value: 1}, {Name: "level", Value: 3}}, gauges)
	runtime.KeepAlive(p)
}

// listOwned is a strategy whose gauge has an Owner that no map can take as a key.
type listOwned struct{ pipeline.Strategy[int] }

func (listOwned) Gauges() []telemetry.Gauge {
	return []telemetry.Gauge{{Name: "level", Value: 1, Owner: []int{1}}}
}

func TestOwnerThatCannotBeComparedCountsAsNone(t *testing.T) {
	var w watcher
	p := build(t, w.options("p"), listOwned{twice[int]()}, listOwned{twice[int]()})
	gauges, ok := w.reads[0]()
	assert.True(t, ok)
	assert.Len(t, gauges, 2)
	runtime.KeepAlive(p)
}

func TestNestedListenersReplaceTheOuterWatcher(t *testing.T) {
	var inner, outer watcher
	build(t, outer.options("outer"), build(t, inner.options("inner"), gauged(1)).AsStrategy())
	assert.Equal(t, []telemetry.Source{{Pipeline: "inner", Strategy: "custom"}}, inner.sources)
	assert.Empty(t, outer.sources)
}

func TestInvalidPipelineIsNotWatched(t *testing.T) {
	var w watcher
	_, err := pipeline.New(w.options("p"), gauged(1), nil)
	require.Error(t, err)
	assert.Empty(t, w.sources)
}

func TestGaugesLastAsLongAsThePipelineOrWhatIsMadeOfIt(t *testing.T) {
	for name, derive := range map[string]func(*pipeline.Pipeline[int]) any{
		"itself":      func(p *pipeline.Pipeline[int]) any { return p },
		"WithDiscard": func(p *pipeline.Pipeline[int]) any { return p.WithDiscard(func(int) {}) },
		"nested":      func(p *pipeline.Pipeline[int]) any { return plain(t, p.AsStrategy()) },
	} {
		var w watcher
		strategy := gauged(1)
		kept := derive(build(t, w.options("p"), strategy))
		runtime.GC()
		_, ok := w.reads[0]()
		assert.True(t, ok, name)
		runtime.KeepAlive(kept)

		runtime.GC()
		_, ok = w.reads[0]()
		assert.False(t, ok, name)
		runtime.KeepAlive(strategy)
	}
}
