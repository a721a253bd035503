package balancer

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/telemetry"
)

func (s *strategy[T]) countByState() []telemetry.Gauge {
	gauges := make([]telemetry.Gauge, removed)
	for state := range removed {
		gauges[state] = telemetry.Gauge{Name: telemetry.GaugeEndpoints, State: state.String(), Owner: s.Pool}
	}
	for _, e := range s.Pool.Endpoints() {
		gauges[e.State].Value++
	}
	return gauges
}

func (s *strategy[T]) Inspect() inspect.Details {
	d := inspect.Details{Name: s.Name, Kind: kind, Summary: s.Pool.summary()}
	if s.Pool == nil || s.Pool.Validate() != nil {
		return d
	}
	d.Settings = append(options.Settings("", s.Options), options.Settings("Pool.", s.Pool.table.Load().opts)...)
	d.States, d.Measure, d.Warnings, d.Bounds, d.Control = s.Pool.states, s.countByState, warnings, options.SameBounds, s.control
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
			if s.Hold == nil && !p.table.Load().allEjected {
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

func (p *Pool) states(yield func(inspect.State) bool) {
	t, now := p.table.Load(), p.now()
	if len(t.all) == 0 && !yield(inspect.State{Kind: "pool", Status: "empty", Health: inspect.Failing, Reason: "no endpoint can be given a call"}) {
		return
	}
	for i, e := range t.listed {
		s := e.inspect(t, now)
		given := t.opts.Endpoints[i]
		s.Readings = append(s.Readings, inspect.Reading{Name: "tier", Value: float64(given.Tier)}, inspect.Reading{Name: "weight", Value: float64(max(given.Weight, 1))})
		if !yield(s) {
			return
		}
	}
	for _, e := range t.absent {
		s := e.inspect(t, now)
		s.Reason = "it has left the pool, and is still drained if it comes back"
		if !yield(s) {
			return
		}
	}
}

func (e *endpoint) inspect(t *table, now time.Duration) inspect.State {
	state := e.stateAt(now)
	e.mu.Lock()
	defer e.mu.Unlock()
	s := inspect.State{
		Kind: "endpoint", Key: e.name, Status: state.String(), Hold: e.manual.Hold(), Actions: []inspect.Action{inspect.Drain},
		Readings: []inspect.Reading{
			{Name: "in_flight", Value: float64(e.inFlight.Load())},
			{Name: "latency_ms", Value: float64(e.latency.mean) / float64(time.Millisecond)},
			{Name: "failed_in_a_row", Value: float64(e.streak.run)},
		},
	}
	if state != Serving {
		s.Health, s.Reason = inspect.Degraded, t.opts.explain(e.reason)
	}
	if state == Ejected {
		s.Health = inspect.Failing
	}
	return s
}

// explain puts the Reason of a [StateChange] in plain words.
func (o *PoolOptions) explain(reason string) string {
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
	case "drained":
		return "it is drained by hand"
	}
	return "it is no longer drained"
}
