package pipeline

import (
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

// Warnings lists what is valid in p but is probably a mistake: an option with no effect, layers in
// a harmful order, and retries that multiply or cannot fit their timeout. The first execution
// reports each as the event OnWarning.
func (p *Pipeline[T]) Warnings() []inspect.Warning { return outlineOf(p.leaves()).warnings() }

func (o *outline) warnings() (list []inspect.Warning) {
	o.eachWarning(func(_ leaf, w inspect.Warning) { list = append(list, w) })
	return list
}

func (o *outline) eachWarning(visit func(leaf, inspect.Warning)) {
	for i, d := range o.details {
		if d.Warnings == nil {
			continue
		}
		for _, w := range d.Warnings(o.places[i]) {
			w.Layer = o.layers[i].Name
			visit(o.leaves[i], w)
		}
	}
}

// warnOnce reports p's warnings, unless an earlier execution has. New does not, since a program
// may not be ready for events until it has its pipeline.
func (p *Pipeline[T]) warnOnce(ctx Context) {
	if p.warned.Load() || p.warned.Swap(true) {
		return
	}
	o := outlineOf(p.leaves())
	reportedBy := make(map[*leaf][]inspect.Warning)
	o.eachWarning(func(s leaf, w inspect.Warning) {
		if _, known := reportedBy[s.owner]; s.foreign && !known {
			reportedBy[s.owner] = o.ownedBy(s.owner).warnings()
		}
		if !slices.Contains(reportedBy[s.owner], w) {
			s.at.context(ctx).Report(options.Event(w))
		}
	})
}

// ownedBy returns what a nested pipeline sees of itself, which is nothing of the layers around it.
func (o *outline) ownedBy(owner *leaf) *outline {
	from := slices.IndexFunc(o.leaves, func(s leaf) bool { return s.owner == owner })
	to := from
	for to < len(o.leaves) && o.leaves[to].owner == owner {
		to++
	}
	return o.part(from, to)
}
