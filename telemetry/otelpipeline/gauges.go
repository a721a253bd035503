package otelpipeline

import (
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/internal/label"
)

// gauges exports the readings of strategies as observable instruments. One callback
// serves all the built-in ones, so that a limit and its calls are read together.
type gauges struct {
	meter   metric.Meter
	sources sources
	names   gaugeNames

	// The SDK holds a lock during a callback that registering needs too, so a
	// callback must not wait for this one.
	registering   sync.Mutex
	registrations []metric.Registration
	covered       int // how many of the names they serve
}

// instruments has an entry for each name that one callback serves.
type instruments map[string]instrument

type instrument struct {
	observable metric.Observable
	combine    combination
}

func (in instrument) observe(o metric.Observer, value int64, attrs metric.ObserveOption) {
	switch observable := in.observable.(type) {
	case metric.Int64Observable:
		o.ObserveInt64(observable, value, attrs)
	case metric.Float64Observable:
		const millisecondsPerSecond = 1000
		o.ObserveFloat64(observable, float64(value)/millisecondsPerSecond, attrs)
	}
}

// callback is the state of one registration.
type callback struct {
	known instruments

	mu   sync.Mutex // Two readers of a provider take turns, or older counts could follow newer ones.
	last map[telemetry.Source]ledger
}

// watch takes a reader, and its first readings.
func (g *gauges) watch(r *reader, first []telemetry.Gauge) {
	g.names.admit(first)
	g.sources.add(r)
	g.update()
}

// update brings the callbacks up to date. They cover every name, and are there only
// while a pipeline lives, since the provider would keep them for good.
func (g *gauges) update() {
	var problems []error
	defer func() { // outside the lock, since the handler may build a pipeline
		for _, err := range problems {
			otel.Handle(fmt.Errorf("otelpipeline: %w", err))
		}
	}()
	g.registering.Lock()
	defer g.registering.Unlock()
	if g.sources.len() == 0 {
		problems = g.unregister()
	} else if names := g.names.all(); len(names) > g.covered {
		// New names get a callback of their own. In a swap of one callback for another, a
		// collection would find neither, or find both and add up their readings.
		problems, g.covered = g.register(names[g.covered:]), len(names)
	}
}

func (g *gauges) register(names []gaugeName) (problems []error) {
	c := &callback{known: make(instruments, len(names))}
	var list []metric.Observable
	for _, n := range names {
		observable, err := g.newObservable(n)
		if err != nil {
			problems = append(problems, fmt.Errorf("gauge %q is dropped: %w", n.name, err))
			continue
		}
		c.known[n.name], list = instrument{observable, n.combine}, append(list, observable)
	}
	registration, err := g.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		g.observe(o, c)
		return nil
	}, list...)
	if err != nil {
		problems = append(problems, fmt.Errorf("registering gauges: %w", err))
	}
	if registration != nil {
		g.registrations = append(g.registrations, registration)
	}
	return problems
}

func (g *gauges) unregister() (problems []error) {
	for _, r := range g.registrations {
		if err := r.Unregister(); err != nil {
			problems = append(problems, fmt.Errorf("unregistering gauges: %w", err))
		}
	}
	g.registrations, g.covered = nil, 0
	return problems
}

// newObservable makes an up-down counter for values that add up. When a view or a
// collector merges series it adds those of a counter, but keeps only one of a gauge's.
func (g *gauges) newObservable(n gaugeName) (metric.Observable, error) {
	unit, description := metric.WithUnit(n.unit), metric.WithDescription(n.description)
	switch {
	case n.unit == seconds:
		return g.meter.Float64ObservableGauge(n.name, unit, description)
	case n.combine == running:
		return g.meter.Int64ObservableCounter(n.name, unit, description)
	case n.combine == total:
		return g.meter.Int64ObservableUpDownCounter(n.name, unit, description)
	}
	return g.meter.Int64ObservableGauge(n.name, unit, description)
}

func (g *gauges) observe(o metric.Observer, c *callback) {
	c.mu.Lock()
	defer c.mu.Unlock()
	readings := g.sources.readAll()
	outdated := len(readings) == 0
	next := make(map[telemetry.Source]ledger, len(readings))
	for source, pipelines := range readings {
		for _, list := range pipelines {
			outdated = g.names.admit(list) || outdated
		}
		next[source] = combine(pipelines, c.known, c.last[source])
		for key, value := range next[source].values {
			attrs := appendText(sourceAttributes(nil, source), label.State, key.state)
			attrs = appendText(attrs, label.Endpoint, redact.Name(key.endpoint)) // The SDK adds up series that then look alike.
			c.known[key.name].observe(o, value, metric.WithAttributes(attrs...))
		}
	}
	c.last = next
	if outdated {
		go g.update() // it ends as soon as this collection has
	}
}

// sourceAttributes appends the attributes that events and gauges share.
func sourceAttributes(attrs []attribute.KeyValue, s telemetry.Source) []attribute.KeyValue {
	attrs = appendText(attrs, label.Pipeline, s.Pipeline)
	attrs = appendText(attrs, label.Instance, s.Instance)
	return appendText(attrs, label.Strategy, s.Strategy)
}
