package pipeline_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/telemetry"
)

func doubtful(name string) pipeline.Strategy[int] {
	return telling(name, inspect.Details{Warnings: func(inspect.Place) []inspect.Warning { return []inspect.Warning{{Cause: "is odd"}} }})
}

func reportedWarnings(r *pipelinetest.Recorder) (list []string) {
	for _, e := range r.Named(telemetry.OnWarning) {
		list = append(list, e.Source.Pipeline+": "+e.Reason)
	}
	return list
}

func TestWarningsAreReportedOnceByAllCopies(t *testing.T) {
	opts, events := listen("p")
	p := build(t, opts, doubtful("a"), plain(t, doubtful("b")).AsStrategy())
	assert.Equal(t, []inspect.Warning{{Layer: "a", Cause: "is odd"}, {Layer: "b", Cause: "is odd"}}, p.Warnings())
	assert.Equal(t, p.Warnings(), snapshotOf(p).Warnings)
	require.Empty(t, events.Events())

	var wg sync.WaitGroup
	for range 8 {
		for _, each := range []*pipeline.Pipeline[int]{p, p.WithDiscard(func(int) {}), plain(t, p.AsStrategy())} {
			wg.Go(func() { _, _ = each.Execute(t.Context(), one) })
		}
	}
	wg.Wait()
	require.Equal(t, []string{"p: a is odd", "p: b is odd"}, reportedWarnings(events))
	first := events.Named(telemetry.OnWarning)[0]
	assert.Equal(t, []any{telemetry.Warning, "a"}, []any{first.Severity, first.Source.Strategy})
}

func TestANestedPipelineWithListenersReportsItsOwnWarnings(t *testing.T) {
	opts, events := listen("inner")
	inner := build(t, opts, doubtful("a"))
	opts.Name = "outer"
	outer := build(t, opts, doubtful("a"), inner.AsStrategy())
	succeed(t, outer, one)
	succeed(t, outer, one)
	succeed(t, inner, one)
	assert.Equal(t, []string{"outer: a is odd", "inner: a is odd"}, reportedWarnings(events))
	assert.Len(t, outer.Warnings(), 2)
}

func TestAWarningThatOnlyTheOuterPipelineCanSeeIsReported(t *testing.T) {
	opts, events := listen("inner")
	inner := build(t, opts, timeLimit[int](time.Hour), doubtful("a"))
	opts.Name = "outer"
	outer := build(t, opts, timeLimit[int](time.Minute), inner.AsStrategy())
	succeed(t, outer, one)
	succeed(t, outer, one)
	assert.Equal(t, []string{
		"inner: timeout#2: Timeout is 1h0m0s, which has no effect inside a time limit of 1m0s", "inner: a is odd",
	}, reportedWarnings(events))
}

func TestSeverityOfSilencesAWarning(t *testing.T) {
	opts, events := listen("p")
	opts.SeverityOf = func(e telemetry.Event) telemetry.Severity {
		if e.Name == telemetry.OnWarning && e.Source.Strategy == "a" {
			return telemetry.None
		}
		return e.Severity
	}
	succeed(t, build(t, opts, doubtful("a"), doubtful("b")), one)
	assert.Equal(t, []string{"p: b is odd"}, reportedWarnings(events))
}
