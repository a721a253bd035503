package pipeline

import (
	"context"
	"sync/atomic"
)

// turn is the context of an attempt that a balancer has given an endpoint, or that has entered a [Race].
type turn struct {
	context.Context
	frame *frame

	choice *Choice
	past   bool // The choice is that of an attempt which has ended; see [Detach].

	left   bool // guarded by the race's lock
	beaten atomic.Bool
	race   *Race
	cancel context.CancelCauseFunc
}

type turnKey struct{}

func (t *turn) Value(key any) any {
	if _, ok := key.(turnKey); ok {
		return t
	}
	return t.Context.Value(key)
}

// turnOf returns the nearest turn above ctx, or nil. The next is turnOf(t.Context).
func turnOf(ctx context.Context) *turn {
	t, _ := ctx.Value(turnKey{}).(*turn)
	return t
}

// presentTurn is turnOf for an execution that starts with ctx, which has no part in past choices.
func presentTurn(ctx context.Context) *turn {
	t := turnOf(ctx)
	for t != nil && t.past {
		t = turnOf(t.Context)
	}
	return t
}

// Choice is the endpoint that a balancer has chosen for one attempt, as the layers inside it see it.
// It serves one call of [Context.WithChoice].
type Choice struct {
	// Endpoint is the endpoint's name.
	Endpoint string
	// HasLeft, unless nil, reports whether the endpoint has since left its pool, so that state kept for it can go.
	// It may be kept, and called at any time.
	HasLeft func() bool
	Chooser

	turn turn // A balancer can so make its choice and the context in one allocation.
}

// Chooser is what the layers inside a balancer can ask of it about one attempt.
type Chooser interface {
	// MoveOn is for a layer that has refused the call and would now make it wait. If it returns
	// true, return the refusal at once, and the balancer tries another endpoint.
	MoveOn() bool
	// HasAlternative reports whether another endpoint is serving, or will be after its rest.
	HasAlternative() bool
	// Endpoints yields the names of all the endpoints, in use or not.
	Endpoints(yield func(name string) bool)
	// IgnoreLatency says that the result is an error in all but type, so that its speed must not
	// attract calls.
	IgnoreLatency()
}

// WithChoice returns c with the choice that [ChoiceOf] gives to inner layers and the operation. A nil
// choice hides that of an outer balancer.
func (c Context) WithChoice(choice *Choice) Context {
	if choice == nil {
		return c.WithContext(&turn{Context: c.inner()})
	}
	choice.turn = turn{Context: c.inner(), frame: c.frame, choice: choice}
	return c.WithContext(&choice.turn)
}

// ChoiceOf returns the choice of the nearest balancer, or nil outside one.
func ChoiceOf(ctx context.Context) *Choice {
	if t := choiceTurn(ctx); t != nil {
		return t.choice
	}
	return nil
}

func choiceTurn(ctx context.Context) *turn {
	if ctx == nil {
		return nil
	}
	t := turnOf(ctx)
	for t != nil && t.race != nil {
		t = turnOf(t.Context)
	}
	return t
}

// chosenIn returns the frame of the nearest balancer, or nil, and the endpoint that it chose.
func chosenIn(c Context) (*frame, string) {
	if t := choiceTurn(c); t != nil && t.choice != nil {
		return t.frame, t.choice.Endpoint
	}
	return nil, ""
}

// Detach returns a context for work that follows an attempt or runs beside it, such as a response's
// reader or a server's handler. Attempt must be derived from parent. The result has the deadline and
// cancellation of parent, and is in parent's execution, if any. It has the attempt's values and
// endpoint, so a key function gives the attempt's key.
func Detach(attempt, parent context.Context) context.Context {
	if choice := ChoiceOf(attempt); choice != nil {
		parent = &turn{Context: parent, choice: choice, past: true}
	}
	return &detached{Context: parent, attempt: attempt}
}

type detached struct {
	context.Context
	attempt context.Context
}

// Value asks only one of the two, or a chain of such contexts would take exponential time.
func (d *detached) Value(key any) any {
	switch key.(type) {
	case executionKey, operationKey, routeKey, deadlineKey, turnKey:
		return d.Context.Value(key)
	case *int: // Package context finds the cause of a cancellation by a key of this type.
		return d.Context.Value(key)
	}
	return d.attempt.Value(key)
}
