package pipeline

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

// Warnings lists what is valid in p but is probably a mistake: an option with no effect, layers in
// a harmful order, and retries that multiply or cannot fit their timeout. The first execution
// reports each as the event OnWarning.
func (p *Pipeline[T]) Warnings() []inspect.Warning { return outlineOf(p.stops()).warnings() }

func (o *outline) warnings() (list []inspect.Warning) {
	o.eachWarning(func(_ stop, w inspect.Warning) { list = append(list, w) })
	return list
}

func (o *outline) eachWarning(visit func(stop, inspect.Warning)) {
	for i, d := range o.details {
		if d.Warnings == nil {
			continue
		}
		for _, w := range d.Warnings(o.places[i]) {
			w.Layer = o.layers[i].Name
			visit(o.stops[i], w)
		}
	}
}

// warnOnce reports p's warnings, unless an earlier execution has. New does not, since a program
// may not be ready for events until it has its pipeline.
func (p *Pipeline[T]) warnOnce(ctx Context) {
	if p.warned.Load() || p.warned.Swap(true) {
		return
	}
	outlineOf(p.stops()).eachWarning(func(s stop, w inspect.Warning) {
		if !s.foreign {
			s.at.context(ctx).Report(options.Event(w))
		}
	})
}
