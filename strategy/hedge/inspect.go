package hedge

import (
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

func (s *strategy[T]) Inspect() inspect.Details {
	d := inspect.Details{
		Name: s.Name, Kind: "hedge", Summary: s.summary(),
		Settings: options.Settings("", s.Options), Warnings: s.warnings, Bounds: s.bounds,
	}
	if s.Budget != nil {
		return options.WithPart(d, s.Budget.Inspect())
	}
	return d
}

func (o *Options[T]) hasFixedDelay() bool { return o.Quantile == 0 && o.DelayGenerator == nil }

func (o *Options[T]) warnings(at inspect.Place) (list []inspect.Warning) {
	if name := at.NearestInner("retry", "hedge"); name != "" {
		list = append(list, options.Warnf("", "is around %s, so their calls multiply: keep one of them", name))
	}
	if o.hasFixedDelay() && at.Timeout > 0 && o.Delay >= at.Timeout {
		list = append(list, options.Warnf("Delay", "is %v, so no slow call is hedged in the time limit of %v around it", o.Delay, at.Timeout))
	}
	return list
}

// bounds relies on a hedge starting when its delay is over or the attempt before it has failed.
func (o *Options[T]) bounds(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
	b := inner.Repeat(1 + o.MaxHedgedAttempts)
	if o.hasFixedDelay() {
		for range min(o.MaxHedgedAttempts, maxHedges) {
			inner = inner.Wait(o.Delay)
		}
		b = b.Within(inner.Time)
	}
	return b
}
