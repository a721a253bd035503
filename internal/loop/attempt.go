package loop

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Attempt is what a strategy reports about one call. Its methods build the events,
// which are large, so that they do not grow the stack of a goroutine that sleeps.
type Attempt struct {
	// Strategy names a loop that runs inside an operation, and so in no layer.
	Strategy string
	Number   int
	Handled  bool
	Duration time.Duration
	Err      error
	// ResultErr, once it is looked up, is Err or else the error that the result stands for.
	ResultErr error
	// GaveUp, unless empty, says why a handled outcome is not retried though there are attempts left.
	GaveUp string
}

// Report reports ExecutionAttempt: Information if the outcome is unhandled,
// Warning if another attempt follows, and Error if none does.
func (a *Attempt) Report(ctx pipeline.Context, last bool) {
	if ctx.Listening() {
		a.report(ctx, telemetry.ExecutionAttempt, telemetry.ClassDetail, a.severity(last), 0)
	}
}

func (a *Attempt) severity(last bool) telemetry.Severity {
	switch {
	case a.Handled && last:
		return telemetry.Error
	case a.Handled:
		return telemetry.Warning
	}
	return telemetry.Information
}

// ReportRetry reports OnRetry, with the delay about to be used.
func (a *Attempt) ReportRetry(ctx pipeline.Context, delay time.Duration) {
	a.report(ctx, telemetry.OnRetry, telemetry.ClassRetry, telemetry.Warning, delay)
}

// Event returns an event about the attempt.
func (a *Attempt) Event(name string, class telemetry.Class, severity telemetry.Severity) telemetry.Event {
	return telemetry.Event{
		Name: name, Class: class, Severity: severity, Source: telemetry.Source{Strategy: a.Strategy}, Attempt: a.Number,
		Handled: a.Handled, Duration: a.Duration, Err: cmp.Or(a.Err, a.ResultErr),
	}
}

func (a *Attempt) report(ctx pipeline.Context, name string, class telemetry.Class, severity telemetry.Severity, delay time.Duration) {
	if ctx.Listening() {
		e := a.Event(name, class, severity)
		e.Delay = delay
		if a.GaveUp != "" {
			e.Class, e.Reason, e.Attrs = telemetry.ClassGaveUp, a.GaveUp, []slog.Attr{slog.String("retry.reason", a.GaveUp)}
		}
		ctx.Report(e)
	}
}
