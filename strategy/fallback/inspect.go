package fallback

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

func (s *strategy[T]) Inspect() inspect.Details {
	return inspect.Details{
		Name: s.Name, Kind: "fallback", Summary: s.summary(),
		Settings: options.Settings("", s.Options), Warnings: warnings,
		Bounds: func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return inner.WithCaveat("the time and the calls of a fallback's Action are not counted")
		},
	}
}

func warnings(at inspect.Place) (list []inspect.Warning) {
	if name := at.NearestOuter("retry", "hedge", "breaker", "balancer", "cache"); name != "" {
		list = append(list, options.Warnf("", "is inside %s, which takes each failure that it replaces for a success: put it outside", name))
	}
	if name := at.NearestOuter("timeout"); name != "" && at.NearestInner("timeout") == "" {
		list = append(list, options.Warnf("", "is inside %s, so it does not run for a call that hangs: put it outside", name))
	}
	return list
}
