// Package failover is what a balancer and the layers around it tell each other, so that none
// of them has to import it.
package failover

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// Attempt is a call to the endpoint that a balancer has chosen, as inner layers see it.
type Attempt interface {
	// MoveOn is called by a layer that has refused the call and would now wait. If it returns
	// true the layer returns its refusal at once, and the balancer tries another endpoint.
	MoveOn() bool
	// HasAlternative reports whether another endpoint is serving, or will be after its rest.
	HasAlternative() bool
	// IgnoreLatency says that the call's result is an error in all but type, so that its speed
	// must not attract calls.
	IgnoreLatency()
}

// AttemptKey is the context key of the nearest [Attempt].
type AttemptKey struct{}

// Of returns the attempt that ctx belongs to, or nil.
func Of(ctx context.Context) Attempt {
	a, _ := ctx.Value(AttemptKey{}).(Attempt)
	return a
}

// notes are what outer layers and a balancer leave for each other in one execution.
type notes struct {
	wait     atomic.Pointer[time.Duration]
	polls    atomic.Int64
	probeEnd atomic.Pointer[time.Time]
}

var notesKey = pipeline.NewKey[notes]("failover")

// SetWait says that an endpoint will be free in d, whatever the latest one's hint asked.
func SetWait(ctx pipeline.Context, d time.Duration) { notesKey.Shared(ctx).wait.Store(&d) }

// TakeWait returns, once, what SetWait was given.
func TakeWait(ctx pipeline.Context) (time.Duration, bool) {
	if d := notesKey.Shared(ctx).wait.Swap(nil); d != nil {
		return *d, true
	}
	return 0, false
}

// NextPoll says that the next call is a new question, for which no endpoint has been tried.
func NextPoll(ctx pipeline.Context) { notesKey.Shared(ctx).polls.Add(1) }

// Polls counts the calls of NextPoll.
func Polls(ctx pipeline.Context) int64 { return notesKey.Shared(ctx).polls.Load() }

// HoldHedges lets no hedge start for d, or until release is called. A probe that always lost to
// its hedge could never show that its endpoint is back.
func HoldHedges(ctx pipeline.Context, d time.Duration) (release func()) {
	n := notesKey.Shared(ctx)
	n.probeEnd.Store(new(ctx.Clock().Now().Add(d)))
	return func() { n.probeEnd.Store(nil) }
}

// HedgesHeld returns what is left of the time that HoldHedges was given.
func HedgesHeld(ctx pipeline.Context) time.Duration {
	if end := notesKey.Shared(ctx).probeEnd.Load(); end != nil {
		return max(end.Sub(ctx.Clock().Now()), 0)
	}
	return 0
}
