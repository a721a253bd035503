package limiter

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheReasonFollowsTheEvidence(t *testing.T) {
	opts := &AdaptiveOptions{MinLimit: 1, MaxLimit: 100}
	s := new(adaptiveState)
	assert.Empty(t, s.whyLimited(opts))

	const settings = " (MinLimit is 1, MaxLimit is 100)"
	s.control.limit, s.control.phase = 8, guessing
	assert.Equal(t, "the limit is 8 because calls piled up faster than they were answered"+settings, s.whyLimited(opts))
	s.control.latest.mean, s.control.idle.mean = 0.25, 0.02
	assert.Equal(t, "the limit is 8 because calls slow down under load: they take 250ms now, and 20ms with no queue"+settings, s.whyLimited(opts))
	s.control.latest.overloaded = 0.4
	assert.Equal(t, "the limit is 8 because 40% of recent calls were refused or timed out"+settings, s.whyLimited(opts))
	s.control.limit, s.control.phase = 1, stalled
	assert.Equal(t, "the limit is 1 because no call is answered in time"+settings, s.whyLimited(opts))
}
