package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry/internal/label"
)

// NewSlogListener returns a listener that writes each event to logger, with
// the event's name as the message and the attribute names of package
// otelpipeline. A nil logger is [slog.Default] at the time of the event.
//
// Debug, Information, Warning and Error map to the slog levels of those names,
// and Critical to [slog.LevelError]+4. An event below the logger's level
// allocates nothing.
//
// A healthy call writes nothing above [slog.LevelDebug]. That is the level of an execution
// that ends with no error, of a first attempt that does, and of a waiter's polls that
// return none, unless the event's severity has been raised.
//
// Of the events whose error is of [outcome.KindRejected], and of a cache's stale answers, it
// writes 10 a second for each source and name. The next record gives the number left out as
// event.suppressed.
func NewSlogListener(logger *slog.Logger) Listener {
	return &slogListener{logger: logger, refusals: throttle{tallies: make(map[throttleKey]*tally)}}
}

type slogListener struct {
	logger   *slog.Logger
	refusals throttle
}

func (l *slogListener) Handle(ctx context.Context, e Event) {
	logger := l.logger
	if logger == nil {
		logger = slog.Default()
	}
	level := levelOf(&e)
	if e.Severity <= None || !logger.Enabled(ctx, level) {
		return
	}
	now, suppressed, allowed := time.Now(), 0, true
	if outcome.KindOf(e.Err) == outcome.KindRejected || e.Class == ClassStale {
		suppressed, allowed = l.refusals.allow(&e, now)
	}
	if !allowed {
		return
	}
	// The record has no source position, which would always be this line.
	record := slog.NewRecord(now, level, e.Name, 0)
	addAttrs(&record, &e)
	if suppressed > 0 {
		record.AddAttrs(slog.Int(label.Suppressed, suppressed))
	}
	// As in slog.Logger, a failed write has nowhere to be reported.
	_ = logger.Handler().Handle(ctx, record)
}

func levelOf(e *Event) slog.Level {
	if isRoutine(e) {
		return slog.LevelDebug
	}
	// slog's levels are four apart, and both scales have Information at 0.
	return slog.Level(4 * min(e.Severity, Critical))
}

// isRoutine reports whether e is a step that healthy calls take.
func isRoutine(e *Event) bool {
	switch {
	case e.Err != nil:
		return false
	case cmp.Or(e.StrategyKind, e.Source.Strategy) == "waiter": // A poll is repeated though nothing is wrong.
		return (e.Name == ExecutionAttempt || e.Name == OnRetry) && e.Severity <= Warning
	}
	return (e.Name == PipelineExecuted || e.Name == ExecutionAttempt && e.Attempt == 0) && e.Severity <= Information
}

// addAttrs leaves out the fields that do not apply to e.
func addAttrs(r *slog.Record, e *Event) {
	text := func(key, value string) {
		if value != "" {
			r.AddAttrs(slog.String(key, value))
		}
	}
	text(label.Pipeline, e.Source.Pipeline)
	text(label.Instance, e.Source.Instance)
	text(label.Strategy, e.Source.Strategy)
	if e.StrategyKind != e.Source.Strategy {
		text(label.StrategyKind, e.StrategyKind)
	}
	text(label.OperationKey, e.OperationKey)
	if e.Attempt != 0 || e.Name == ExecutionAttempt || e.Name == OnRetry {
		r.AddAttrs(slog.Int(label.Attempt, e.Attempt))
	}
	if e.Handled || e.Name == ExecutionAttempt {
		r.AddAttrs(slog.Bool(label.Handled, e.Handled))
	}
	if e.Duration != 0 || e.Name == ExecutionAttempt || e.Name == PipelineExecuted {
		r.AddAttrs(slog.Duration(label.Duration, e.Duration))
	}
	if e.Delay != 0 || e.Name == OnRetry {
		r.AddAttrs(slog.Duration(label.Delay, e.Delay))
	}
	if e.Err != nil {
		text(label.ErrorType, label.TypeOf(e.Err))
		text(label.ErrorMessage, label.MessageOf(e.Err))
	}
	for _, a := range e.Attrs {
		if a.Value.Kind() == slog.KindString && a.Key != "hold.note" { // It may be a key or an endpoint, but a note is shown whole.
			a.Value = slog.StringValue(redact.Name(a.Value.String()))
		}
		r.AddAttrs(a)
	}
}
