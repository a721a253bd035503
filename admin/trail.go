package admin

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/telemetry"
)

// trail is the trouble that one execution has met so far. Its last event alone would not tell of a
// failure that a retry, a fallback or a stale value has hidden.
type trail struct {
	// faulted says that the dependency has failed, and noted that a layer has told of its latest failure.
	faulted, noted bool
	// replaced says that a fallback or a stale value has taken the outcome's place.
	replaced bool
	// unwantedBy names the layer that would have repeated its latest attempt.
	unwantedBy string
}

// follow adds e to t. It reports whether e is the first to tell of a failure, and so from the layer nearest to it.
func (t *trail) follow(e *telemetry.Event) (isNews bool) {
	switch {
	case e.Class == telemetry.ClassRetry:
		t.noted = false
		return false
	case replaces(e):
		t.replaced = true
	case e.Name == telemetry.ExecutionAttempt && isFault(e):
		t.unwantedBy, t.replaced = e.Source.Strategy, false
	case e.Name == telemetry.ExecutionAttempt && t.unwantedBy == e.Source.Strategy:
		t.unwantedBy = ""
	}
	if !isFault(e) || t.noted {
		return false
	}
	t.faulted, t.noted = true, true
	return true
}

// isFault reports whether e tells of a failure of the dependency, be it an error or a result.
func isFault(e *telemetry.Event) bool {
	switch {
	case e.Class != telemetry.ClassDetail && e.Class != telemetry.ClassGaveUp && e.Class != telemetry.ClassStale:
		return false
	case e.Name == telemetry.ExecutionAttempt && !e.Handled: // It may have lost a race.
		return false
	case e.Err == nil: // A waiter expects to poll more than once.
		return e.Handled && strategyKind(e) != "waiter"
	}
	return outcome.KindOf(e.Err).IsFault()
}

// replaces reports whether e tells of a stand-in for an answer. A default for "not found" is an answer.
func replaces(e *telemetry.Event) bool {
	return e.Class == telemetry.ClassStale || e.Name == fallback.OnFallback && (e.Err == nil || outcome.KindOf(e.Err) != outcome.KindAnswered)
}

// trails keeps the trails of one pipeline among the properties of their executions. One that meets no trouble has none.
type trails struct {
	begun pipeline.Key[struct{}]
	own   pipeline.Key[sharedTrail]
}

type sharedTrail struct {
	mu sync.Mutex // Hedges report at once.
	trail
}

func newTrails() trails {
	return trails{begun: pipeline.NewKey[struct{}]("admin.troubled"), own: pipeline.NewKey[sharedTrail]("admin.trail")}
}

// follow is [trail.follow] for the execution of ctx.
func (ts trails) follow(ctx context.Context, e *telemetry.Event) (isNews bool) {
	if _, ok := ts.begun.Get(ctx); !ok {
		if !isFault(e) && !replaces(e) {
			return false
		}
		ts.begun.Set(ctx, struct{}{})
	}
	t := ts.own.Shared(pipeline.From(ctx))
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.follow(e)
}

// take returns the trail and clears it, since a nested pipeline may run again in the same execution.
func (ts trails) take(ctx context.Context) (taken trail) {
	if _, ok := ts.begun.Get(ctx); !ok {
		return taken
	}
	t := ts.own.Shared(pipeline.From(ctx))
	t.mu.Lock()
	defer t.mu.Unlock()
	taken, t.trail = t.trail, trail{}
	return taken
}
