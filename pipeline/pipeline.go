package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/telemetry"
)

// Options are the settings that a pipeline's strategies share. The zero value
// is ready to use.
type Options struct {
	// Name and Instance identify the pipeline in events and metrics. Instance
	// tells apart pipelines of one name.
	Name, Instance string
	// Clock drives all sleeps, durations and deadlines. Nil is the system clock.
	Clock clock.Clock
	// Randomizer drives jitter and chaos. Nil is the system's.
	Randomizer randomizer.Randomizer
	// Listeners receive every event, in this order.
	Listeners []telemetry.Listener
	// SeverityOf, if set, replaces each event's severity. None drops the event.
	SeverityOf func(telemetry.Event) telemetry.Severity
	// RetryOverride turns the pipeline's retries and hedges off while it has a hold. Set it to share
	// one, or to keep a hold when the pipeline is built anew. Nil gives the pipeline its own.
	RetryOverride *Override
}

// settings are what a nested pipeline inherits, unless it has its own.
type settings struct {
	Options
	classifier  classifier
	resultError resultError
	leaser      leaser
}

// inherit fills in from outer what o does not set.
func (o *settings) inherit(outer *settings) {
	o.Name = cmp.Or(o.Name, outer.Name)
	o.Instance = cmp.Or(o.Instance, outer.Instance)
	if o.Clock == nil {
		o.Clock = outer.Clock
	}
	if o.Randomizer == nil {
		o.Randomizer = outer.Randomizer
	}
	if len(o.Listeners) == 0 {
		o.Listeners = outer.Listeners
	}
	if o.SeverityOf == nil {
		o.SeverityOf = outer.SeverityOf
	}
	if o.classifier == nil {
		o.classifier = outer.classifier
	}
	if o.resultError == nil {
		o.resultError = outer.resultError
	}
	if o.leaser == nil {
		o.leaser = outer.leaser
	}
}

// Pipeline runs operations through a fixed list of strategies. It is immutable
// and safe for concurrent use. Make one with [New].
type Pipeline[T any] struct {
	strategies []Strategy[T]
	// layers and configs run in parallel. Index 0 is the pipeline itself; the
	// layers of nested pipelines are spliced in, so nesting costs nothing.
	layers []layer[T]
	scope
	gauges  gauges.Set      // keeps alive what the listeners read
	timed   bool            // one of its layers is a timeout
	dynamic *soleDynamic[T] // nil unless its one strategy is a [Dynamic]
	warned  *atomic.Bool    // shared with its copies
}

// layerConfig is the part of a layer that a Context, which has no type parameter, needs.
type layerConfig struct {
	settings
	strategy string // the name in events
	kind     string // empty if it is the same as the name
	// retryOverrides are those of the pipeline, and of each one around it that it is spliced into.
	retryOverrides []*Override
}

type layer[T any] struct {
	strategy Strategy[T]
	discard  func(T)
	next     *layer[T]
	index    position
}

// New builds a pipeline. The first strategy is the outermost.
//
// It reports every problem of every strategy in one error, each with the
// strategy's name and the field. It refuses a nil strategy, an explicit name
// used twice, and more than 65,535 layers.
func New[T any](opts Options, strategies ...Strategy[T]) (*Pipeline[T], error) {
	if errs := append(opts.problems(), problems(strategies)...); len(errs) > 0 {
		return nil, invalid(opts.Name, errors.Join(errs...))
	}
	opts.Listeners = slices.Clone(opts.Listeners)
	opts.RetryOverride = cmp.Or(opts.RetryOverride, new(Override))
	p := link(settings{Options: opts}, slices.Clone(strategies), nil)
	p.warned = new(atomic.Bool)
	if p.reports() {
		gauges.Show(p.gauges.Replace(p.Gaugers()), opts.Listeners)
	}
	return p, nil
}

// Must returns p, and panics if err is not nil. It suits a pipeline whose
// options are constants.
func Must[T any](p *Pipeline[T], err error) *Pipeline[T] {
	if err != nil {
		panic(err)
	}
	return p
}

// WithDiscard returns a copy of p that hands release each successful value
// that the caller never receives, once. The copy shares the strategies' state
// with p. Release may be called concurrently.
func (p *Pipeline[T]) WithDiscard(release func(T)) *Pipeline[T] {
	if !p.built() {
		return p
	}
	return p.relink(p.configs[0].settings, release)
}

// relink returns a copy of p with other settings and another discard function.
func (p *Pipeline[T]) relink(s settings, discard func(T)) *Pipeline[T] {
	c := link(s, p.strategies, discard)
	c.gauges, c.warned = p.gauges, p.warned
	return c
}

// Describe lists the layers, outermost first. A nested pipeline is one layer,
// of the kind "pipeline".
func (p *Pipeline[T]) Describe() []Description {
	if !p.built() {
		return nil
	}
	list := make([]Description, len(p.strategies))
	for i, s := range p.strategies {
		list[i] = describe(s)
		list[i].Name = cmp.Or(list[i].Name, list[i].Kind)
	}
	return list
}

func (p *Pipeline[T]) built() bool { return p != nil && len(p.layers) > 0 }

func (p *Pipeline[T]) discard(v T) {
	if release := p.layers[0].discard; release != nil {
		release(v)
	}
}

// spliced returns the pipeline whose layers stand in for s, or nil.
func spliced[T any](s Strategy[T]) *Pipeline[T] {
	switch s := s.(type) {
	case described[T]:
		return spliced(s.Strategy)
	case nested[T]:
		if !s.p.reports() {
			return s.p
		}
	}
	return nil
}

func link[T any](opts settings, strategies []Strategy[T], discard func(T)) *Pipeline[T] {
	p := &Pipeline[T]{strategies: strategies, dynamic: soleDynamicOf(strategies)}
	add := func(l layer[T], at layerConfig) {
		if l.discard == nil {
			l.discard = discard
		}
		at.inherit(&opts)
		at.RetryOverride, at.retryOverrides = opts.RetryOverride, append(slices.Clip(at.retryOverrides), opts.RetryOverride)
		p.timed = p.timed || cmp.Or(at.kind, at.strategy) == "timeout"
		p.layers, p.configs = append(p.layers, l), append(p.configs, at)
	}
	add(layer[T]{}, layerConfig{})
	for _, s := range strategies {
		if inner := spliced(s); inner != nil {
			for i := 1; i < len(inner.layers); i++ {
				add(inner.layers[i], inner.configs[i])
			}
			continue
		}
		d := describe(s)
		at := layerConfig{strategy: cmp.Or(d.Name, d.Kind)}
		if at.strategy != d.Kind {
			at.kind = d.Kind
		}
		add(layer[T]{strategy: s}, at)
	}
	for i := 1; i < len(p.layers); i++ {
		p.layers[i].index, p.layers[i].next = position(i), nil
		p.layers[i-1].next = &p.layers[i]
	}
	return p
}

func (o *Options) problems() []error {
	var p check.Problems
	check.NoneNil(&p, "Listeners", o.Listeners)
	if o.Clock != nil && check.IsNil(o.Clock) {
		p.Addf("Clock", "is a nil pointer: leave it unset for the system clock")
	}
	if o.Randomizer != nil && check.IsNil(o.Randomizer) {
		p.Addf("Randomizer", "is a nil pointer: leave it unset for the system's")
	}
	return check.Split(p.Err())
}

func problems[T any](strategies []Strategy[T]) []error {
	var errs []error
	taken := make(map[string]int)
	layers := len(strategies)
	for i, s := range strategies {
		if inner := spliced(s); inner != nil {
			layers += len(inner.layers[1:]) - 1
		}
		d := describe(s)
		label := fmt.Sprintf("strategy %d %q", i+1, cmp.Or(d.Name, d.Kind))
		if check.IsNil(s) {
			label = fmt.Sprintf("strategy %d", i+1)
		}
		if first, ok := taken[d.Name]; ok {
			errs = append(errs, fmt.Errorf("%s: Name is also that of strategy %d", label, first))
		} else if d.Name != "" {
			taken[d.Name] = i + 1
		}
		for _, err := range check.Split(validate(s)) {
			errs = append(errs, fmt.Errorf("%s: %w", label, err))
		}
	}
	if layers > maxLayers {
		errs = append(errs, fmt.Errorf("it has %d layers: the limit is %d", layers, maxLayers))
	}
	return errs
}

func invalid(name string, err error) error {
	if name == "" {
		return fmt.Errorf("invalid pipeline:\n%w", err)
	}
	return fmt.Errorf("invalid pipeline %q:\n%w", name, err)
}
