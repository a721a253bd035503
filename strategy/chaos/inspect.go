package chaos

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

func (s *strategy[T]) Inspect() inspect.Details {
	return inspect.Details{
		Name: s.Name, Kind: "chaos", Summary: s.summary(),
		Settings: options.Settings("", s.Options), Warnings: s.warnings, Bounds: s.bounds,
	}
}

func (o *Options[T]) warnings(at inspect.Place) []inspect.Warning {
	tested := []string{"retry", "hedge", "breaker", "balancer", "limiter", "timeout", "fallback", "cache", "waiter"}
	if name := at.NearestInner(tested...); o.Enabled && name != "" && at.NearestOuter(tested...) == "" {
		return []inspect.Warning{options.Warnf("", "is outside %s, which never sees what it injects: put it last", name)}
	}
	return nil
}

func (o *Options[T]) bounds(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
	switch {
	case !o.Enabled:
		return inner
	case o.Generator != nil:
		return inner.WithCaveat("latency that a chaos Generator injects is not counted")
	}
	return inner.Wait(o.Latency)
}
