package waiter_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestEventSeverities(t *testing.T) {
	two := options()
	two.MaxAttempts = 2
	for name, c := range map[string]struct {
		opts     waiter.Options[string]
		last     reply
		severity string
	}{
		"settled":          {two, says("ready"), "Information"},
		"failed":           {options(), says("failed"), "Error"},
		"out of attempts":  {two, says("pending"), "Error"},
		"out of time":      {timed(time.Hour, time.Minute), says("pending"), "Error"},
		"cancelled inside": {options(), fails(context.Canceled), "Information"},
		"cut off":          {timed(sec, time.Minute), hangs, "Error"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, w *world) {
				_, _ = w.wait(c.opts, says("pending"), c.last)
				assert.Equal(t, []string{"ExecutionAttempt 0 Warning", "OnRetry 0 Warning", "ExecutionAttempt 1 " + c.severity}, w.story())
			})
		})
	}
}

func TestEventsDescribeThePoll(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		o := options()
		o.Name = "job"
		_, err := w.wait(o, after(sec, fails(errFlaky)), says("ready"))
		require.NoError(t, err)
		assert.Equal(t, []telemetry.Event{{
			Name: telemetry.OnRetry, Class: telemetry.ClassRetry, Severity: telemetry.Warning, Source: telemetry.Source{Strategy: "job"}, StrategyKind: "waiter",
			Handled: true, Duration: sec, Delay: 2 * sec, Err: errFlaky,
		}}, w.events.Named(telemetry.OnRetry))
		assert.False(t, w.events.Named(telemetry.ExecutionAttempt)[1].Handled)
	})
}

func TestProgressNeedsNoListener(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		var seen []string
		w.opts.Listeners = nil
		o := options()
		o.OnProgress = func(p waiter.Progress[string]) {
			seen = append(seen, fmt.Sprint(p.Attempt, pipeline.Attempt(p.Context), p.Outcome, p.Elapsed, p.Delay))
		}
		_, err := w.wait(o, after(sec, says("pending")), fails(errFlaky), says("ready"))
		require.NoError(t, err)
		assert.Equal(t, []string{"0 0 {pending <nil>} 1s 2s", "1 1 { flaky} 3s 4s"}, seen)
	})
}

func TestErrorTypeNamesTheEndingWhateverItWraps(t *testing.T) {
	for _, inner := range []error{nil, errFlaky, context.Canceled, context.DeadlineExceeded, outcome.ErrRejected, &waiter.FailedError{}} {
		for want, err := range map[string]error{
			"wait_failed":            &waiter.FailedError{Err: inner},
			"wait_attempts_exceeded": &waiter.MaxAttemptsExceededError{Err: inner},
			"wait_time_exceeded":     &waiter.MaxWaitExceededError{Err: inner},
		} {
			var log bytes.Buffer
			listener := telemetry.NewSlogListener(slog.New(slog.NewTextHandler(&log, nil)))
			p := pipeline.Must(pipeline.New[string](pipeline.Options{Listeners: []telemetry.Listener{listener}}))
			_, _ = p.Execute(t.Context(), fails(fmt.Errorf("deploy: %w", err)))
			assert.Contains(t, log.String(), "error.type="+want)
		}
	}
}

func TestPollThatTheCallerCancelsIsReported(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		_, _ = w.wait(options(), w.cancels(hangs))
		assert.Equal(t, []string{"ExecutionAttempt 0 Information"}, w.story())
	})
}

func TestMaxWaitThatPassesBetweenPollsIsReported(t *testing.T) {
	onBothClocks(t, func(t *testing.T, w *world) {
		o := timed(sec, time.Minute)
		o.OnProgress = func(p waiter.Progress[string]) { _ = p.Context.Sleep(time.Hour) }
		_, err := w.wait(o, says("pending"))
		require.ErrorAs(t, err, new(*waiter.MaxWaitExceededError))
		assert.Equal(t, []string{"ExecutionAttempt 0 Warning", "OnRetry 0 Warning", "OnTimeout 0 Error"}, w.story())
	})
}
