package breaker

import (
	"strconv"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// State is the state of a circuit.
type State int

// The states of a circuit.
const (
	Closed   State = iota // calls pass, and are counted
	Open                  // calls are rejected until the break is over
	HalfOpen              // one call passes as a probe
	Isolated              // calls are rejected until the circuit is closed by hand
)

// String returns "closed", "open", "half_open" or "isolated".
func (s State) String() string {
	if s >= Closed && s <= Isolated {
		return [...]string{"closed", "open", "half_open", "isolated"}[s]
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}

// OpenError is the rejection of a call by a circuit that is not closed. It
// matches [outcome.ErrRejected].
type OpenError struct {
	State State
	// Delay is the time until the circuit next admits a probe, at the latest. It
	// is 0 if the circuit is Isolated.
	Delay time.Duration
}

// Error gives the state and when to try again, to the millisecond.
func (e *OpenError) Error() string {
	if e.State == Isolated {
		return "circuit is isolated"
	}
	delay := e.Delay
	if delay > time.Millisecond {
		delay = delay.Round(time.Millisecond)
	}
	return "circuit is " + e.State.String() + ": try again in " + delay.String()
}

// Is matches [outcome.ErrRejected].
func (e *OpenError) Is(target error) bool { return target == outcome.ErrRejected }

// RetryAfter gives Delay to [outcome.RetryAfter]. An isolated circuit has no hint.
func (e *OpenError) RetryAfter() time.Duration {
	if e.State == Isolated {
		return -1
	}
	return e.Delay
}
