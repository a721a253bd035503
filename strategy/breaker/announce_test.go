package breaker

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// From outside, a change waits for its caller too briefly for a test to step in.
func TestCallLeavesAnothersChangeForItToAnnounce(t *testing.T) {
	var (
		c     Circuit
		heard []State
	)
	hook := func(change StateChange) { heard = append(heard, change.To) }
	first, second := callInfo{hook: hook}, callInfo{hook: hook}
	c.Isolate()
	_ = c.admit(&first, new(admission))
	first.deliver(&c)

	c.Close()
	_ = c.admit(&second, new(admission))
	first.deliver(&c)
	assert.Equal(t, []State{Isolated}, heard)
	second.deliver(&c)
	assert.Equal(t, []State{Isolated, Closed}, heard)
}
