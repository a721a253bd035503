package breaker

import (
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/telemetry"
)

// circuits lists the circuits by key.
func (s *strategy[T]) circuits() iter.Seq2[string, *Circuit] {
	return func(yield func(string, *Circuit) bool) {
		if s.Circuits == nil {
			yield("", s.Circuit)
			return
		}
		listed := false
		for key, c := range s.Circuits.table.Listed(true) {
			listed = true
			if !yield(key, c) {
				return
			}
		}
		if !listed { // It can be held before the first call, for every key.
			yield("", s.Circuits.table.Find(""))
		}
	}
}

func (s *strategy[T]) countByState() []telemetry.Gauge {
	gauges := make([]telemetry.Gauge, Isolated+1)
	for state := range Isolated + 1 {
		gauges[state] = telemetry.Gauge{Name: telemetry.GaugeCircuits, State: state.String()}
	}
	for _, c := range s.circuits() {
		c.mu.Lock()
		gauges[c.stateForNextCall()].Value++
		c.mu.Unlock()
	}
	return gauges
}

func (s *strategy[T]) Inspect() inspect.Details {
	d := inspect.Details{
		Name: s.Name, Kind: "breaker", Summary: s.summary(),
		Settings: options.Settings("", s.Options), DryRun: s.DryRun,
		Warnings: s.warnings, Bounds: s.bounds, Control: s.control, Measure: gauges.OwnedBy(s.Circuit, s.countByState),
		States: func(yield func(inspect.State) bool) {
			for key, c := range s.circuits() {
				if !yield(s.stateOf(key, c)) {
					return
				}
			}
		},
	}
	if s.Circuits != nil {
		opts, _ := s.Circuits.settings.Load()
		d.Measure = gauges.OwnedBy(s.Circuits, s.countByState)
		d.Settings = append(d.Settings, options.Settings("Circuits.", *opts)...)
	}
	return d
}

// longIdle is how long after its break an unused circuit is still shown as failing.
const longIdle = 10 * time.Second

func (s *strategy[T]) stateOf(key string, c *Circuit) inspect.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	st, p := inspect.State{Kind: "circuit", Key: key, Status: c.stateForNextCall().String(), Hold: c.manual.Hold()}, c.current
	switch {
	case c.state == Isolated:
		st.Health, st.Reason = inspect.Failing, heldOpen(st.Hold)
	case c.heldClosed:
		st.Health, st.Reason = inspect.Degraded, "the circuit is held closed "+options.HeldBy(st.Hold)+", so failures do not open it"
	case c.state != Closed:
		now := p.watch.Elapsed()
		st.Health, st.Reason = inspect.Failing, p.outage.reason
		if slices.ContainsFunc(c.routes.list, func(r *route) bool { return r.name != "" }) {
			st.Reason += "; these routes are cut off: " + c.routes.describe(func(r *route) bool { return r.failures > 0 || !r.hasRested(p.breakDuration) })
		}
		if now-p.nextProbe > longIdle {
			st.Health, st.Reason = inspect.Degraded, st.Reason+"; no call has come to probe it"
		}
		st.Readings = []inspect.Reading{
			{Name: "open_for_seconds", Value: (p.openBefore + now).Seconds()},
			{Name: "next_probe_seconds", Value: max(p.nextProbe-now, 0).Seconds()},
			{Name: "failed_probes", Value: float64(p.failedProbes)},
			{Name: "waiting", Value: float64(c.waiting.Load())},
		}
	case p != nil:
		if cut := c.routes.describe(func(r *route) bool { return r.isCutOff() && !r.isStale() }); cut != "" {
			st.Health, st.Reason = inspect.Degraded, "these routes are cut off, as they fail while others are served: "+cut
		}
		sum := p.read(p.watch.Elapsed(), s.window())
		if s.samples() {
			st.Readings = []inspect.Reading{{Name: "calls", Value: float64(sum.calls)}, {Name: "failed", Value: float64(sum.failed)}}
		}
		if s.SlowCallRatio > 0 {
			st.Readings = append(st.Readings, inspect.Reading{Name: "slow", Value: float64(sum.slow)})
		}
		if s.ConsecutiveFailures > 0 {
			st.Readings = append(st.Readings, inspect.Reading{Name: "failed_in_a_row", Value: float64(sum.run)})
		}
	}
	if st.Hold != nil && key != "" && !c.called {
		st.Reason += ", but no call has had this key"
	}
	if s.DryRun { // A dry run stops no call, so it offers no holds.
		st.Health = min(st.Health, inspect.Degraded)
	} else {
		st.Actions = []inspect.Action{inspect.HoldOpen, inspect.HoldClosed}
	}
	return st
}

// read returns the totals at now, and changes nothing.
func (t *tally) read(now time.Duration, w window) (sum totals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum = t.sum(now, w)
	if t.run.successesBefore == t.successes.Load() {
		sum.run = t.run.failures
	}
	return sum
}

func (s *strategy[T]) warnings(at inspect.Place) []inspect.Warning {
	o := s.Options
	o.MaxQueue = defaultMaxQueue // A MaxQueue of 0 is the default, so MaxWait still has an effect.
	usual := Defaults[T]()
	list := options.Unused("", o, usual)
	if o.MinimumThroughput > o.fewestCalls() && o.MinimumThroughput != usual.MinimumThroughput {
		list = append(list, options.Warnf("MinimumThroughput", "is %d, but the window has only %d calls: lower it, or raise SamplingCalls", o.MinimumThroughput, o.SamplingCalls))
	}
	if name := at.NearestOuter("balancer"); name != "" && s.Circuits == nil {
		list = append(list, options.Warnf("", "has one circuit inside %s, so one bad endpoint can shut out all: give it Circuits by endpoint", name))
	}
	return list
}

func (s *strategy[T]) bounds(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
	if s.DryRun {
		return inner
	}
	wait := max(s.MaxWait, s.GracePeriod+s.GracePeriod/4)
	if s.RejectionDelay > 0 { // A call may wait for a probe, for twice as long as a success takes.
		wait = max(wait, s.RejectionDelay, inner.Repeat(2).Time)
	}
	return inner.Wait(wait)
}
