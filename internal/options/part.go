package options

import (
	"slices"

	"github.com/holdfast/holdfast/inspect"
)

// WithPart returns the details of a layer together with those of one of its parts, such as its budget.
func WithPart(own, part inspect.Details) inspect.Details {
	d := own
	d.Settings = slices.Concat(own.Settings, part.Settings)
	if d.Measure == nil {
		d.Measure = part.Measure
	}
	if d.Control == nil {
		d.Control = part.Control
	}
	if own.Warnings == nil {
		d.Warnings = part.Warnings
	} else if part.Warnings != nil {
		d.Warnings = func(at inspect.Place) []inspect.Warning { return slices.Concat(own.Warnings(at), part.Warnings(at)) }
	}
	if own.Bounds == nil {
		d.Bounds = part.Bounds
	} else if part.Bounds != nil {
		d.Bounds = func(at inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return own.Bounds(at, part.Bounds(at, inner))
		}
	}
	if own.States == nil {
		d.States = part.States
	} else if part.States != nil {
		d.States = func(yield func(inspect.State) bool) {
			for s := range own.States {
				if !yield(s) {
					return
				}
			}
			part.States(yield)
		}
	}
	return d
}
