package balancer

import (
	"slices"

	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxNamed is the most endpoints of a pool that gauges name, since each name makes six series.
	maxNamed = 32
	// otherEndpoints stands for the rest, as it does in OpenTelemetry's conventions.
	otherEndpoints = "_OTHER"
)

// record counts a failure, and has the pool learn from r.
func (p *Pool) record(c *choice, r *report) []StateChange {
	// The pool excuses a fault that every endpoint has, and finds one in a call that was overdue when its caller left. Both count.
	fault := r.Result == health.Failed
	changes := p.learn(c, r)
	if fault || r.Result == health.Failed {
		c.endpoint.tally.failures.Add(1)
	}
	return changes
}

// chooseNamed returns the endpoints that gauges name. One that was named stays so while it is listed, so that
// an answer from DNS in another order starts no series.
func chooseNamed(before, listed []*endpoint) (named []*endpoint) {
	for _, e := range before {
		if slices.Contains(listed, e) {
			named = append(named, e)
		}
	}
	for _, e := range listed {
		if len(named) < maxNamed && !slices.Contains(named, e) {
			named = append(named, e)
		}
	}
	return named
}

// stateCounts has a number of endpoints for each state.
type stateCounts [numStates]int64

func (p *Pool) gauges() (list []telemetry.Gauge) {
	t, now := p.table.Load(), p.now()
	var all stateCounts
	byName := make(map[string]*stateCounts)
	for _, e := range t.listed {
		name := otherEndpoints
		if slices.Contains(t.named, e) {
			name = e.name
		}
		if byName[name] == nil {
			byName[name] = new(stateCounts)
		}
		state := t.stateOf(e, now)
		all[state]++
		byName[name][state]++
		list = append(list,
			telemetry.Gauge{Name: telemetry.GaugeEndpointCalls, Endpoint: name, Value: e.tally.calls.Load(), Owner: e.tally},
			telemetry.Gauge{Name: telemetry.GaugeEndpointFailures, Endpoint: name, Value: e.tally.failures.Load(), Owner: e.tally})
	}
	for name, counts := range byName {
		list = counts.appendTo(list, telemetry.Gauge{Name: telemetry.GaugeEndpointStatus, Endpoint: name, Owner: p})
	}
	return all.appendTo(list, telemetry.Gauge{Name: telemetry.GaugeEndpoints, Owner: p})
}

// appendTo appends a copy of g for each state.
func (c *stateCounts) appendTo(list []telemetry.Gauge, g telemetry.Gauge) []telemetry.Gauge {
	for state := range numStates {
		g.State, g.Value = state.String(), c[state]
		list = append(list, g)
	}
	return list
}
