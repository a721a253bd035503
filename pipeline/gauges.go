package pipeline

import (
	"iter"

	"github.com/holdfast/holdfast/telemetry"
)

// Gaugers lists the strategies that have gauges, outermost first, each with the
// source of its events. It looks inside nested pipelines, except those that have
// listeners of their own.
func (p *Pipeline[T]) Gaugers() iter.Seq2[telemetry.Source, telemetry.Gauger] {
	return func(yield func(telemetry.Source, telemetry.Gauger) bool) {
		if !p.built() {
			return
		}
		p.walk(&settings{}, func(at layerConfig, strategy any) bool {
			g, ok := strategy.(telemetry.Gauger)
			return !ok || yield(telemetry.Source{Pipeline: at.Name, Instance: at.Instance, Strategy: at.strategy}, g)
		})
	}
}

// layerVisitor is called for a strategy of any result type, with the settings in
// force at its layer. It returns false to end the walk.
type layerVisitor func(at layerConfig, strategy any) bool

// wrapper is a strategy of this package that holds others.
type wrapper interface {
	walk(at layerConfig, visit layerVisitor) bool
}

// walk visits each strategy of p that holds no other, and reports whether it got to the end.
func (p *Pipeline[T]) walk(outer *settings, visit layerVisitor) bool {
	for i := 1; i < len(p.layers); i++ {
		at := p.configs[i]
		at.inherit(outer)
		if !walk(p.layers[i].strategy, at, visit) {
			return false
		}
	}
	return true
}

func walk(strategy any, at layerConfig, visit layerVisitor) bool {
	if w, ok := strategy.(wrapper); ok {
		return w.walk(at, visit)
	}
	return visit(at, strategy)
}

func (d described[T]) walk(at layerConfig, visit layerVisitor) bool {
	return walk(d.Strategy, at, visit)
}

func (a *adapted[T]) walk(at layerConfig, visit layerVisitor) bool {
	return walk(a.strategy, at, visit)
}

func (n nested[T]) walk(at layerConfig, visit layerVisitor) bool {
	return n.p.reports() || n.p.walk(&at.settings, visit)
}
