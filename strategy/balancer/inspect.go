package balancer

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

func (s *strategy[T]) Inspect() inspect.Details {
	d := inspect.Details{Name: s.Name, Kind: kind, Summary: s.Pool.summary()}
	if s.Pool == nil || s.Pool.Validate() != nil {
		return d
	}
	d.Settings = append(options.Settings("", s.Options), options.Settings("Pool.", s.Pool.table.Load().opts)...)
	d.States, d.Measure, d.Warnings, d.Bounds, d.Control = s.Pool.states, s.Pool.gauges, warnings, options.SameBounds, s.control
	if s.outageBreaker != nil {
		b := s.outageBreaker.Inspect()
		d.Bounds = b.Bounds
		return options.WithPart(d, inspect.Details{States: s.Pool.circuitState(b.States)})
	}
	return d
}

// circuitState shows the pool's own circuit, under the empty key. Calls skip it unless every endpoint is ejected,
// so holding it open would do nothing.
func (p *Pool) circuitState(circuits iter.Seq[inspect.State]) iter.Seq[inspect.State] {
	return func(yield func(inspect.State) bool) {
		for s := range circuits {
			s.Actions = slices.DeleteFunc(s.Actions, func(a inspect.Action) bool { return a == inspect.HoldOpen })
			if s.Hold == nil && !p.table.Load().allEjected() {
				s.Status, s.Health, s.Reason, s.Readings = "standby", inspect.Healthy, "it acts only while every endpoint is ejected", nil
			} else if s.Hold == nil && s.Reason != "" {
				s.Reason = "every endpoint is ejected, and " + s.Reason
			}
			if !yield(s) {
				return
			}
		}
	}
}

func warnings(at inspect.Place) []inspect.Warning {
	if name := at.NearestInner("retry", "hedge"); name != "" {
		return []inspect.Warning{options.Warnf("", "is around %s, so every attempt goes to the same endpoint: put it inside", name)}
	}
	return nil
}

const percent = 100

func (p *Pool) states(yield func(inspect.State) bool) {
	t, now := p.table.Load(), p.now()
	if len(t.listed) == 0 && !yield(inspect.State{Kind: "pool", Status: "empty", Health: inspect.Failing, Reason: "no endpoint can be given a call"}) {
		return
	}
	all := slices.Concat(t.listed, t.absent)
	calls, total := make([]float64, len(all)), 0.0
	for i, e := range all {
		calls[i] = float64(e.tally.recentCalls(now))
		total += calls[i]
	}
	for i, e := range all {
		s := t.inspect(e, now)
		s.Readings = append(s.Readings,
			inspect.Reading{Name: "recent_calls", Value: calls[i]},
			inspect.Reading{Name: "traffic_percent", Value: math.Round(percent * calls[i] / max(total, 1))})
		if !yield(s) {
			return
		}
	}
}

func (t *table) inspect(e *endpoint, now time.Duration) inspect.State {
	status, state, standing := e.status.Load(), t.stateOf(e, now), e.Standing(now)
	s := inspect.State{
		Kind: "endpoint", Key: e.name, Status: state.String(), Actions: []inspect.Action{inspect.Drain},
		Readings: []inspect.Reading{
			{Name: "in_flight", Value: float64(e.inFlight())},
			{Name: "share_percent", Value: math.Round(percent * standing.Merit * standing.Warmth)},
			{Name: "failed_in_a_row", Value: float64(e.failedInARow())},
		},
	}
	if status.tier != nil {
		s.Readings = append(s.Readings, inspect.Reading{Name: "tier", Value: float64(status.tier.number)}, inspect.Reading{Name: "weight", Value: float64(status.weight)})
	}
	switch why := t.opts.explain(status.reason, e.manual.Hold()); {
	case state == Drained && slices.Contains(t.absent, e):
		s.Health, s.Hold, s.Reason = inspect.Degraded, e.manual.Hold(), "it has left the pool, and is still drained if it comes back"
	case state == Drained:
		s.Health, s.Hold, s.Reason = inspect.Degraded, e.manual.Hold(), why
	case status.tier == nil:
		s.Status, s.Reason = "unused", "its weight is 0"
	case state == Resting:
		s.Health, s.Reason = inspect.Degraded, why
	case state == Ejected:
		s.Health, s.Reason = inspect.Failing, why
	case t.opts.MaxEjectedRatio > 0 && e.failedInARow() >= t.opts.ConsecutiveFailures:
		s.Health, s.Reason = inspect.Degraded, fmt.Sprintf("its calls keep failing, but it is still in service (MaxEjectedRatio is %v)", t.opts.MaxEjectedRatio)
	}
	return s
}

// explain puts the Reason of a [StateChange] in plain words. Hold is the endpoint's, or nil.
func (o *PoolOptions) explain(reason string, hold *inspect.Hold) string {
	switch reason {
	case "failures":
		return fmt.Sprintf("too many of its calls failed in a row (ConsecutiveFailures is %d)", o.ConsecutiveFailures)
	case "tier_failures":
		return fmt.Sprintf("too many calls to its whole tier failed in a row (ConsecutiveFailures is %d)", o.ConsecutiveFailures)
	case "silence":
		return "its calls have gone unanswered for far longer than they usually take"
	case "hint":
		return fmt.Sprintf("it asked for a pause with a retry-after hint (MaxRest is %v)", o.MaxRest)
	case "answered":
		return fmt.Sprintf("it answered again, and grows back to its share (SlowStart is %v)", o.SlowStart)
	case "rested":
		return "the pause that it asked for is over"
	case "needed":
		return fmt.Sprintf("too much of its tier was ejected (MaxEjectedRatio is %v)", o.MaxEjectedRatio)
	case "drained":
		return "it is drained " + options.HeldBy(hold)
	}
	return "it is no longer drained"
}
