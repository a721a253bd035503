// Package telemetry defines the events that pipelines report and the listeners
// that receive them.
//
// A [Listener] goes in a pipeline's options. [NewSlogListener] writes events to
// a log/slog logger, and package otelpipeline turns them into OpenTelemetry
// metrics and logs. A pipeline without listeners builds no events.
package telemetry

import (
	"context"
	"log/slog"
	"time"
)

// Names of the events that pipelines, retries and waiters report. Every other
// strategy declares the names of its own events.
const (
	// PipelineExecuting starts an execution. It is Debug.
	PipelineExecuting = "PipelineExecuting"
	// PipelineExecuted ends an execution. It is Information, or Warning on an error.
	PipelineExecuted = "PipelineExecuted"
	// ExecutionAttempt follows each attempt of a strategy that repeats.
	ExecutionAttempt = "ExecutionAttempt"
	// OnRetry precedes the wait before another attempt. It is Warning.
	OnRetry = "OnRetry"
	// OnPanic precedes a panic that a strategy carries over from another goroutine.
	// Its attribute exception.stacktrace says where that began. It is Error.
	OnPanic = "OnPanic"
	// OnWarning tells once of a likely mistake in a pipeline's options, in its attribute
	// warning.message. It is Warning.
	OnWarning = "OnWarning"
	// OnHoldStarted follows an operator's hold on a circuit, an endpoint or a pipeline's retries. Its
	// Delay, unless 0, is how long that lasts. Its attributes are hold.action, hold.key and hold.note. It is Warning.
	OnHoldStarted = "OnHoldStarted"
	// OnHoldEnded follows the release or expiry of a hold, with the same attributes. It is Information.
	OnHoldEnded = "OnHoldEnded"
)

// Names of the attributes that limiters put in the Attrs of their events.
const (
	// AttrLimiterPriority is the name of a refused call's priority.
	AttrLimiterPriority = "limiter.priority"
	// AttrLimiterReason is why the call was refused, such as "queue_full".
	AttrLimiterReason = "limiter.reason"
	// AttrLimiterLimit is the number of calls that may be in flight.
	AttrLimiterLimit = "limiter.limit"
)

// Source says where an event comes from.
type Source struct{ Pipeline, Instance, Strategy string }

// Event is something that happened during an execution. It never contains a
// result value.
type Event struct {
	// Name becomes a metric attribute, so take it from a small fixed set.
	Name     string
	Class    Class
	Severity Severity
	Source   Source
	// StrategyKind is the sort of strategy, such as "retry", whatever its name.
	// Empty means Source.Strategy, since an unnamed strategy goes by its kind.
	StrategyKind string
	// OperationKey is the caller's name for the operation, if it gave one.
	OperationKey string
	// Attempt counts from 0, in every strategy.
	Attempt int
	// Handled reports whether the strategy took the outcome for a failure.
	Handled bool
	// Duration is the time that the attempt or execution took, and Delay the
	// wait that is about to begin.
	Duration, Delay time.Duration
	// Err is the error of the outcome, or the one that its result stands for, as a 503 does.
	Err error
	// Key names the circuit, limit or endpoint of a refusal or a change of state, and Reason says in
	// plain words on what evidence and under which setting it came about. They are for people to read,
	// as on the page of package admin, and reach no metric or log unless Attrs repeats them.
	Key, Reason string
	// Attrs are the strategy's own attributes. They reach logs, but reach
	// metrics only if the listener is told to add them. A listener must not
	// change them.
	Attrs []slog.Attr
}

// Listener receives events. Handle runs on the goroutine of the execution,
// with its context and outside any lock, so it must be quick and safe for
// concurrent use.
type Listener interface {
	Handle(context.Context, Event)
}

// ListenerFunc makes a [Listener] of a function.
type ListenerFunc func(context.Context, Event)

// Handle calls f.
func (f ListenerFunc) Handle(ctx context.Context, e Event) { f(ctx, e) }
