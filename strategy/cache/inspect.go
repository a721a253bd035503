package cache

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/options"
)

// Inspect shows the store as one state, since its keys often reveal what users have asked for.
func (s *strategy[T]) Inspect() inspect.Details {
	own := inspect.Details{
		Name: s.Name, Kind: "cache", Summary: s.summary(),
		Settings: options.Settings("", s.Options), Warnings: s.warnings,
		Bounds: func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
			return inner.WithCaveat("a cache's caller may wait for another's call, or leave its own, and then call again")
		},
	}
	if !s.store.made() {
		return own
	}
	opts, _ := s.store.settings.Load()
	return options.WithPart(own, inspect.Details{
		Settings: options.Settings("Store.", *opts), Measure: gauges.OwnedBy(s.store, s.store.Gauges),
		Warnings: func(inspect.Place) []inspect.Warning {
			if s.SoftTimeout > 0 { // It has a use for RefreshTimeout.
				return nil
			}
			return options.Unused("Store.", *opts, StoreDefaults())
		},
		States: func(yield func(inspect.State) bool) {
			state := inspect.State{Kind: "cache", Status: "serving", Readings: gauges.Readings(s.store.Gauges())}
			if s.store.counters.servesStale() {
				state.Status, state.Health = "serving stale", inspect.Degraded
				state.Reason = "calls are failing or slow, and stale values take their place (MaxStale is " + s.MaxStale.String() + ")"
			}
			yield(state)
		},
	})
}

func (o *Options[T]) warnings(at inspect.Place) []inspect.Warning {
	usual := Defaults[T]()
	usual.MaxBackoff = defaultMaxBackoff
	list := options.Unused("", *o, usual)
	if name := at.NearestOuter("hedge"); name != "" {
		list = append(list, options.Warnf("", "is inside %s, whose hedges would only share the first call: put it outside", name))
	}
	if name := at.NearestOuter("breaker", "balancer"); name != "" {
		list = append(list, options.Warnf("", "is inside %s, which counts its hits as calls and can shut them out: put it outside", name))
	}
	return list
}
