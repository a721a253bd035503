package timeout

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

func (s *strategy[T]) Inspect() inspect.Details {
	return inspect.Details{
		Name: s.Name, Kind: "timeout", Summary: s.summary(),
		Settings: options.Settings("", s.Options), Warnings: s.warnings, Bounds: s.bounds,
	}
}

func (o *Options[T]) warnings(at inspect.Place) []inspect.Warning {
	if o.TimeoutGenerator != nil || at.Timeout == 0 || o.Timeout < at.Timeout {
		return nil
	}
	return []inspect.Warning{options.Warnf("Timeout", "is %v, which has no effect inside a time limit of %v", o.Timeout, at.Timeout)}
}

func (o *Options[T]) bounds(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
	if o.TimeoutGenerator != nil {
		return inner.WithCaveat("a timeout that a TimeoutGenerator computes is not counted")
	}
	return inner.Within(o.Timeout)
}
