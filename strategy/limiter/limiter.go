// Package limiter keeps calls within a limit, and rejects or delays the rest.
//
// A [Limiter] holds the state, and pipelines of any type can share one:
// [NewConcurrency] bounds the calls in flight, [NewRate] the calls in a period,
// and [NewAdaptive] finds the bound that an overloaded dependency can bear. Each
// can keep a separate limit for each key. [New] makes a strategy of a Limiter.
package limiter

import (
	"fmt"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Limiter decides which calls may start. It must be safe for concurrent use. It
// may also be a [pipeline.Validator], a [telemetry.Gauger] and a [fmt.Stringer].
type Limiter interface {
	// Acquire returns a permit for one call, after a wait if need be. It refuses
	// with an error that matches [outcome.ErrRejected], and ends a wait that ctx
	// cuts short with [outcome.Canceled]. A permit must be released exactly once.
	// The permit that comes with an error is never released.
	Acquire(ctx pipeline.Context) (Permit, error)
}

// Result is how a call that held a permit ended.
type Result int

// The results of a call.
const (
	Ignored  Result = iota // it never began, was cancelled, was rejected further in, or panicked
	Answered               // it succeeded, or failed in time
	TimedOut               // it ran out of time
)

// String returns "ignored", "answered" or "timed_out".
func (r Result) String() string {
	switch r {
	case Ignored:
		return "ignored"
	case Answered:
		return "answered"
	case TimedOut:
		return "timed_out"
	}
	return fmt.Sprintf("Result(%d)", int(r))
}

// Permit is the right to make one call. The zero Permit has nothing to give
// back, as with a rate limit.
type Permit struct {
	// An issuer and a token, rather than a closure, cost no allocation.
	issuer issuer
	token  admission
	// refusal is set only beside an error.
	refusal refusal
}

type issuer interface {
	release(token admission, kind outcome.Kind)
}

// NewPermit returns a permit whose Release calls release.
func NewPermit(release func(Result)) Permit {
	if release == nil {
		return Permit{}
	}
	return Permit{issuer: releaseFunc(release)}
}

// Release gives the permit back, and tells the limiter how the call ended.
func (p Permit) Release(r Result) {
	kind := outcome.KindRejected
	switch r {
	case Answered:
		kind = outcome.KindAnswered
	case TimedOut:
		kind = outcome.KindTimedOut
	}
	p.release(kind)
}

// release tells a built-in limiter more than a Result can.
func (p Permit) release(kind outcome.Kind) {
	if p.issuer != nil {
		p.issuer.release(p.token, kind)
	}
}

type releaseFunc func(Result)

func (f releaseFunc) release(_ admission, kind outcome.Kind) {
	switch kind {
	case outcome.KindRejected, outcome.KindCanceled:
		f(Ignored)
	case outcome.KindTimedOut:
		f(TimedOut)
	default:
		f(Answered)
	}
}
