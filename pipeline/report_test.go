package pipeline_test

import (
	"context"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

func TestEventsCarrySourceKeySeverityAndDuration(t *testing.T) {
	for err, severity := range map[error]telemetry.Severity{nil: telemetry.Information, errBoom: telemetry.Warning} {
		fake := clockwork.NewFakeClock()
		opts, events := listen("api")
		opts.Instance, opts.Clock = "eu", fake
		_, _ = build(t, opts, reporter[int]("a")).Execute(pipeline.WithOperationKey(t.Context(), "get"), func(ctx context.Context) (int, error) {
			fake.Advance(time.Second)
			pipeline.From(ctx).Report(telemetry.Event{Name: "op", Source: telemetry.Source{Strategy: "own"}})
			return 0, err
		})
		from := func(strategy string) telemetry.Source {
			return telemetry.Source{Pipeline: "api", Instance: "eu", Strategy: strategy}
		}
		assert.Equal(t, []telemetry.Event{
			{Name: telemetry.PipelineExecuting, Class: telemetry.ClassDetail, Source: from(""), OperationKey: "get", Severity: telemetry.Debug},
			{Name: "a", Source: from("a"), StrategyKind: "custom", OperationKey: "get"},
			{Name: "op", Source: from("own"), OperationKey: "get"},
			{Name: telemetry.PipelineExecuted, Class: telemetry.ClassExecution, Source: from(""), OperationKey: "get", Severity: severity, Duration: time.Second, Err: err},
		}, events.Events())
	}
}

func TestSeverityOfReplacesOrDrops(t *testing.T) {
	opts, events := listen("")
	opts.SeverityOf = func(e telemetry.Event) telemetry.Severity {
		if e.Source.Strategy == "loud" {
			return telemetry.Critical
		}
		return telemetry.None
	}
	succeed(t, build(t, opts, reporter[int]("loud"), reporter[int]("soft")), one)
	require.Equal(t, []string{"loud"}, names(events))
	assert.Equal(t, telemetry.Critical, events.Events()[0].Severity)
}

func TestListenersRunInOrderWithTheExecutionsContext(t *testing.T) {
	key := pipeline.NewKey[int]("calls")
	var seen []int
	listener := func(id int) telemetry.Listener {
		return telemetry.ListenerFunc(func(ctx context.Context, _ telemetry.Event) {
			key.Set(ctx, 10*get(ctx, key)+id)
			seen = append(seen, get(ctx, key))
		})
	}
	succeed(t, build[int](t, pipeline.Options{Listeners: []telemetry.Listener{listener(1), listener(2)}}), one)
	assert.Equal(t, []int{1, 12, 121, 1212}, seen)
}

func TestListeningTellsWhetherThereAreListeners(t *testing.T) {
	inStrategy(t.Context(), t, pipeline.Options{}, func(c pipeline.Context) { assert.False(t, c.Listening()) })
	inStrategy(t.Context(), t, quiet(), func(c pipeline.Context) { assert.True(t, c.Listening()) })
}
