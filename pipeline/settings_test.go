package pipeline_test

import (
	"testing"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/telemetry"
)

func TestContextHasThePipelinesSettingsAndRunsNothing(t *testing.T) {
	opts, events := listen("api")
	opts.Clock = clockwork.NewFakeClock()
	ctx := build(t, opts, reporter[int]("a")).Context(t.Context())

	ctx.Report(telemetry.Event{Name: "Between"})

	assert.Same(t, opts.Clock, ctx.Clock())
	require.Len(t, events.Events(), 1)
	assert.Equal(t, "api", events.Events()[0].Source.Pipeline)
}
