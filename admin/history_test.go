package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func (c client) history() *historyView {
	c.t.Helper()
	h := c.json("").Pipelines[0].History
	require.NotNil(c.t, h)
	return h
}

// listening returns a client of one pipeline, and a function that reports an event of it.
func listening(t *testing.T) (client, func(telemetry.Event)) {
	t.Helper()
	h := NewHistory()
	return newClient(t, Options{History: h}, fixed(withKeys("p"))), func(e telemetry.Event) {
		e.Source.Pipeline = "p"
		h.Handle(t.Context(), e)
	}
}

func TestChartsCountExecutionsForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHistory()
		p := pipeline.Must(pipeline.New(heardBy(h, "p"), retry.New(retry.Options[int]{MaxRetryAttempts: 1})))
		c := newClient(t, Options{History: h}, p)
		assert.Contains(t, c.page(""), "No events yet")
		run := func(took time.Duration, err error) {
			_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { time.Sleep(took); return 0, err })
		}
		run(time.Second, nil)
		run(1500*time.Millisecond, errDown)
		time.Sleep(time.Minute)
		run(0, context.Canceled)
		h.Handle(t.Context(), telemetry.Event{Name: telemetry.PipelineExecuted, Class: telemetry.ClassExecution, Source: telemetry.Source{Pipeline: "p"}, Err: outcome.ErrRejected})

		got := c.history()
		want := interval{Start: got.Total.Start, Succeeded: 1, Failed: 1, Refused: 1, Canceled: 1, Retries: 1, Mean: 2 * time.Second, Longest: 3 * time.Second}
		assert.Equal(t, want, got.Total)
		assert.EqualValues(t, 1, got.Intervals[intervalCount-1].Refused)
		assert.EqualValues(t, 1, got.Intervals[intervalCount-13].Succeeded)
		assert.Contains(t, c.page(""), `<path d="M236 30v-30h3v30z"/>`)

		// The first slot comes round again.
		time.Sleep(4*time.Minute - time.Second)
		run(0, nil)
		total := c.history().Total
		assert.Equal(t, []int64{1, 0, 1}, []int64{total.Succeeded, total.Failed, total.Refused})
	})
}

func TestHistoryAndHoldsFollowThePipelinesClock(t *testing.T) {
	clock := clockwork.NewFakeClockAt(time.Date(1960, 1, 1, 0, 0, 3, 0, time.UTC))
	opts := withControls()
	opts.History = NewHistory()
	own := heardBy(opts.History, "p")
	own.Clock = clock
	c := newClient(t, opts, keyed(own, "acme"))
	c.mustPost("action=hold_open&key=acme&for=1h")

	clock.Advance(time.Minute)
	assert.EqualValues(t, 1, c.history().Total.Succeeded)
	assert.Regexp(t, `(?s)59m left.*1m ago`, c.page(""))
	clock.Advance(window)
	assert.Zero(t, c.history().Total.Succeeded)
}

func TestFloodsLeaveTheChanges(t *testing.T) {
	h := NewHistory()
	p := keyed(heardBy(h, "p"))
	c := newClient(t, Options{History: h}, p)
	require.Error(t, call(p, "acme", errDown))
	for range 1000 {
		require.Error(t, call(p, "acme", nil))
	}
	got := c.history()
	require.Len(t, got.Refusals, 1)
	assert.EqualValues(t, 1000, got.Refusals[0].Count)
	assert.EqualValues(t, 1000, got.Total.Refused)
	assert.Regexp(t, `refused</b> ×1,000 .*breaker.*acme.*ConsecutiveFailures`, c.page(""))

	for _, key := range numbered("k%d", 1000) {
		h.Handle(t.Context(), telemetry.Event{Name: breaker.OnCircuitRejected, Class: telemetry.ClassRefusal, Source: telemetry.Source{Pipeline: "p"}, Key: key})
		h.Handle(t.Context(), telemetry.Event{Name: "Custom", Source: telemetry.Source{Pipeline: "p"}, Key: key, Reason: "why"})
	}
	got = c.history()
	assert.Len(t, got.Refusals, maxEntries)
	require.Len(t, got.Changes, maxEntries+1)
	assert.Equal(t, "circuit opened", got.Changes[maxEntries].What)
	assert.Equal(t, errDown.Error(), got.Changes[maxEntries].Error)
}

func TestRepeatsTakeTheLatestReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, report := listening(t)
		report(telemetry.Event{Name: breaker.OnCircuitRejected, Class: telemetry.ClassRefusal, Reason: "first"})
		time.Sleep(textLifetime)
		report(telemetry.Event{Name: breaker.OnCircuitRejected, Class: telemetry.ClassRefusal, Reason: "second"})
		got := c.history().Refusals
		require.Len(t, got, 1)
		assert.Equal(t, "second", got[0].Reason)
		assert.Equal(t, textLifetime, got[0].Last.Sub(got[0].First))

		time.Sleep(window)
		report(telemetry.Event{Name: breaker.OnCircuitRejected, Class: telemetry.ClassRefusal})
		assert.Len(t, c.history().Refusals, 2, "another outage has its own count")
	})
}

func TestCallsThatWereNotRetriedAreCountedByReason(t *testing.T) {
	c, report := listening(t)
	for _, reason := range []string{"lost", "answered", "answered"} {
		report(telemetry.Event{Name: telemetry.ExecutionAttempt, Class: telemetry.ClassGaveUp, Reason: reason})
	}
	got := mapped(c.history().Refusals, func(e eventView) string { return fmt.Sprint(e.What, ": ", e.Reason, " ", e.Count) })
	assert.ElementsMatch(t, []string{"not retried: lost 1", "not retried: answered 2"}, got)
}

func TestChangesKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, report := listening(t)
		for _, name := range []string{breaker.OnCircuitOpened, breaker.OnCircuitClosed, breaker.OnCircuitOpened, breaker.OnCircuitOpened} {
			report(telemetry.Event{Name: name, Class: telemetry.ClassChange})
		}
		got := c.history().Changes
		assert.Equal(t, []string{"circuit opened", "circuit closed", "circuit opened"}, whats(got))
		assert.EqualValues(t, 2, got[0].Count)
	})
}

func TestDryRunIsNoRefusal(t *testing.T) {
	h := NewHistory()
	p := pipeline.Must(pipeline.New(heardBy(h, "p"), breaker.New(breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: time.Hour, DryRun: true})))
	require.Error(t, call(p, "", errDown))
	require.NoError(t, call(p, "", nil))
	c := newClient(t, Options{History: h}, p)
	got := c.history()
	assert.Equal(t, []int64{1, 0, 1}, []int64{got.Total.Succeeded, got.Total.Refused, got.Total.WouldRefuse})
	assert.Equal(t, []string{"would refuse"}, whats(got.Refusals))
	assert.Contains(t, c.page(""), "Would refuse")
}

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

func TestCustomEvents(t *testing.T) {
	c, report := listening(t)
	attrs := []slog.Attr{slog.String("exception.stacktrace", "hunter2")}
	report(telemetry.Event{Name: "OnShed", Err: fmt.Errorf("too warm: %w", outcome.ErrRejected), Attrs: attrs})
	report(telemetry.Event{Name: "OnCooled", Reason: "it is 20 degrees", Err: (*brokenError)(nil)})
	report(telemetry.Event{Name: telemetry.OnPanic, Class: telemetry.ClassNotice, Attrs: attrs})
	report(telemetry.Event{Name: "OnChatter", Err: errDown})
	report(telemetry.Event{Name: telemetry.ExecutionAttempt, Class: telemetry.ClassDetail, Err: outcome.ErrRejected})
	report(telemetry.Event{Name: telemetry.OnWarning, Class: telemetry.ClassDetail, Reason: "has no effect"})

	got := c.history()
	assert.Equal(t, []string{"OnShed"}, whats(got.Refusals))
	assert.ElementsMatch(t, []string{"OnCooled", "panic"}, whats(got.Changes))
	assert.Contains(t, c.page(""), "too warm")
	assert.NotContains(t, c.page("")+c.get("", typeJSON), "hunter2")
}

func TestEventsOfANamedInnerPipelineAreShown(t *testing.T) {
	h := NewHistory()
	inner := keyed(heardBy(h, "inner"))
	require.Error(t, call(inner, "acme", errDown))
	events := newClient(t, Options{History: h}, fixed(withKeys("outer"))).json("").Events
	require.Equal(t, []string{"circuit opened"}, whats(events))
	assert.Equal(t, "inner", events[0].Pipeline)
}

func TestFullHistoryMakesRoomOnceSomeAreIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHistory()
		c := newClient(t, Options{History: h})
		executed := func(name string) {
			h.Handle(t.Context(), telemetry.Event{Name: telemetry.PipelineExecuted, Class: telemetry.ClassExecution, Source: telemetry.Source{Pipeline: name}})
		}
		for _, name := range numbered("p%d", 1000) {
			executed(name)
		}
		assert.Len(t, h.all(), maxRecords)
		assert.Contains(t, c.page(""), "the history is full")

		time.Sleep(window)
		executed("p0")
		executed("late")
		assert.Len(t, h.all(), 2)
		assert.Empty(t, c.json("").Problems)
	})
}

func TestHistoryKeepsOnlyBoundedText(t *testing.T) {
	c, report := listening(t)
	long := strings.Repeat("word ", 10_000)
	err := &brokenError{long}
	kept := weak.Make(err)
	report(telemetry.Event{Name: "Custom", Key: long, Reason: long, Err: err})
	runtime.GC()
	assert.Nil(t, kept.Value())
	got := c.history().Changes[0]
	assert.LessOrEqual(t, max(len(got.Key), len(got.Reason), len(got.Error)), maxStored)
}

func TestNilHistoryIgnoresEvents(t *testing.T) {
	assert.NotPanics(t, func() { (*History)(nil).Handle(t.Context(), telemetry.Event{Name: telemetry.PipelineExecuted}) })
}

func TestCallsPagesAndCommandsAtOnce(t *testing.T) {
	opts := withControls()
	opts.History = NewHistory()
	p := keyed(heardBy(opts.History, "p"), "acme")
	c := newClient(t, opts, p)
	var group sync.WaitGroup
	for _, step := range []func(int){
		func(int) { _ = call(p, "acme", nil) },
		func(i int) { _ = call(p, fmt.Sprint(i%30), errDown) },
		func(i int) { keyed(heardBy(opts.History, fmt.Sprint(i)), "a") },
		func(int) { c.do("GET", "/", "") },
		func(i int) { c.post("key=acme&action=" + []string{"hold_open", "release"}[i%2]) },
	} {
		group.Go(func() {
			for i := range 50 {
				step(i)
			}
		})
	}
	group.Wait()
	total := c.json("pipeline=p").Pipelines[0].History.Total
	assert.EqualValues(t, 101, total.Succeeded+total.Failed+total.Refused)
}

func commonEvents() map[string]telemetry.Event {
	source := telemetry.Source{Pipeline: "orders", Strategy: "breaker"}
	return map[string]telemetry.Event{
		"ignored": {Name: telemetry.PipelineExecuting, Source: source},
		"success": {Name: telemetry.PipelineExecuted, Class: telemetry.ClassExecution, Source: source, Duration: time.Millisecond},
		"refusal": {Name: breaker.OnCircuitRejected, Class: telemetry.ClassRefusal, Source: source, Key: "acme", Reason: "9 of 10 failed", Err: errors.Join(outcome.ErrRejected)},
	}
}

func TestHandleAllocatesNothingForCommonEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, ctx := NewHistory(), t.Context()
		for name, e := range commonEvents() {
			assert.Zero(t, testing.AllocsPerRun(100, func() { h.Handle(ctx, e) }), name)
		}
	})
}

func BenchmarkHandle(b *testing.B) {
	for name, e := range commonEvents() {
		b.Run(name, func(b *testing.B) {
			h, ctx := NewHistory(), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				h.Handle(ctx, e)
			}
		})
	}
}

func TestRepeatedProbesAreFolded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHistory()
		p := keyed(heardBy(h, "p"))
		for range 30 {
			require.ErrorIs(t, call(p, "east", errDown), errDown)
			require.ErrorIs(t, call(p, "west", errDown), errDown)
			time.Sleep(24 * time.Hour)
		}
		require.NoError(t, call(p, "east", nil))
		got := mapped(newClient(t, Options{History: h}, p).history().Changes, func(e eventView) string { return fmt.Sprint(e.Key, " ", e.What, " ", e.Count) })
		assert.ElementsMatch(t, []string{
			"east circuit opened 1", "east circuit half opened 30", "east circuit opened 29", "east circuit closed 1",
			"west circuit opened 1", "west circuit half opened 29", "west circuit opened 29",
		}, got)
	})
}
