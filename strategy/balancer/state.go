package balancer

import (
	"log/slog"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events. Each has the attributes balancer.endpoint and balancer.reason.
const (
	// OnEndpointEjected follows a change to Ejected. It is Warning.
	OnEndpointEjected = "OnEndpointEjected"
	// OnEndpointResting follows a change to Resting. It is Warning.
	OnEndpointResting = "OnEndpointResting"
	// OnEndpointDrained follows a change to Drained. It is Warning.
	OnEndpointDrained = "OnEndpointDrained"
	// OnEndpointReturned follows a change to Serving. It is Information.
	OnEndpointReturned = "OnEndpointReturned"
)

// State says whether an endpoint gets calls.
type State int

// The states of an endpoint.
const (
	Serving State = iota // It gets its share of the calls.
	Ejected              // It has failed, and gets only probes.
	Resting              // It has asked for a pause, and gets calls only if none is serving.
	Drained              // An operator has taken it out, and it gets no calls.
	numStates
)

// String returns "serving", "ejected", "resting" or "drained".
func (s State) String() string {
	if names := [...]string{"serving", "ejected", "resting", "drained"}; s >= 0 && int(s) < len(names) {
		return names[s]
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}

// EndpointState is an endpoint as its pool sees it.
type EndpointState struct {
	Endpoint
	State State
	// InFlight is the number of calls that have been given the endpoint and have not returned, or
	// whose result lives on, as an open stream does.
	InFlight int
}

// StateChange describes an endpoint's move from one state to another.
type StateChange struct {
	Context  pipeline.Context
	Endpoint string
	From, To State
	// Reason is "failures", "tier_failures" or "silence" for an ejection, "hint" for a rest, "drained"
	// for a drain, and "answered", "rested", "needed" or "released" for a return.
	Reason string
	// Err is the failure that led to the change, if one did.
	Err error
	// Delay is the time until the first probe, or the length of the rest.
	Delay time.Duration
}

// announce reports changes, and gives them to hook, which may be nil. No lock may be held.
func (p *Pool) announce(ctx pipeline.Context, changes []StateChange, hook func(StateChange)) {
	for _, c := range changes {
		c.Context = ctx
		if ctx.Listening() {
			ctx.Report(c.event(p.table.Load()))
		}
		if hook != nil {
			hook(c)
		}
	}
}

func (c *StateChange) event(t *table) telemetry.Event {
	var hold *inspect.Hold
	if e := find(t.listed, c.Endpoint); e != nil {
		hold = e.manual.Hold()
	}
	e := telemetry.Event{
		Name: OnEndpointReturned, Class: telemetry.ClassChange, Attempt: c.Context.Attempt(), Delay: c.Delay, Err: c.Err, Key: c.Endpoint, Reason: t.opts.explain(c.Reason, hold),
		Attrs: []slog.Attr{slog.String("balancer.endpoint", c.Endpoint), slog.String("balancer.reason", c.Reason)},
	}
	switch c.To {
	case Ejected:
		e.Name, e.Severity = OnEndpointEjected, telemetry.Warning
	case Resting:
		e.Name, e.Class, e.Severity = OnEndpointResting, telemetry.ClassNotice, telemetry.Warning
	case Drained:
		e.Name, e.Severity = OnEndpointDrained, telemetry.Warning
	}
	return e
}
