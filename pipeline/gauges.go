package pipeline

import (
	"iter"

	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/telemetry"
)

// Gaugers lists the strategies that have gauges, outermost first, each with the
// source of its events. It looks inside nested pipelines, except those that have
// listeners of their own.
func (p *Pipeline[T]) Gaugers() iter.Seq2[telemetry.Source, telemetry.Gauger] {
	return func(yield func(telemetry.Source, telemetry.Gauger) bool) {
		for _, s := range p.leaves() {
			source := telemetry.Source{Pipeline: s.at.Name, Instance: s.at.Instance, Strategy: s.at.strategy}
			if measure := gauges.Details(s.strategy, "").Measure; measure != nil && !s.foreign && !yield(source, gauges.Func(measure)) {
				return
			}
		}
	}
}
