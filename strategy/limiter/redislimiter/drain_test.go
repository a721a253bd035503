package redislimiter_test

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

func TestDrainEndsTheWaitForATurnAndGivesItsTokensBack(t *testing.T) {
	o := hourly(startServer(t).client(), 1)
	plain := newRig(o)
	o.MaxQueue, o.MaxWait = 5, 2*time.Hour
	require.NoError(t, plain.call(t.Context()))

	ctx, drain := pipeline.WithDrain(t.Context())
	r := newRig(o, pipeline.Options{Clock: &drainingClock{Clock: clockwork.NewRealClock(), drain: drain}})
	err := r.call(ctx)
	require.ErrorIs(t, err, outcome.ErrDrained)
	assert.Equal(t, outcome.KindRejected, outcome.KindOf(err))
	assert.LessOrEqual(t, refusal(t, plain.call(t.Context())), time.Hour)
}

// drainingClock drains when a call begins to wait.
type drainingClock struct {
	clockwork.Clock
	drain func()
}

func (c *drainingClock) NewTimer(d time.Duration) clockwork.Timer {
	c.drain()
	return c.Clock.NewTimer(d)
}
