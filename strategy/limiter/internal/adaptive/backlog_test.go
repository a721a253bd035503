package adaptive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// limitedRig returns a law that keeps its dependency at about 100 answers a second, and has shed nothing.
func limitedRig(t *testing.T) *rig {
	g := newRig()
	g.run(10*second, 300, g.workers(10, usual, never))
	require.NotZero(t, g.Limit())
	g.shed = 0
	return g
}

// walkAway has n callers leave the queue after the given wait.
func (g *rig) walkAway(n int, waited time.Duration) {
	for range n {
		g.Wait(g.route, g.now)
		g.EndWait(g.route, g.now-waited, g.now, WalkedAway)
	}
}

func TestCallsKeepTheirTurnWhileTheirCallersStay(t *testing.T) {
	g := limitedRig(t)
	assert.False(t, g.PassesOver(g.route, time.Hour, never, 10_000))
	assert.False(t, g.Sheds(g.route, never, 10_000))
}

func TestACallWithNoTimeForItsAnswerIsPassedOver(t *testing.T) {
	g := limitedRig(t)
	assert.False(t, g.PassesOver(g.route, 10*second-2*usual, 10*second, 1))
	assert.True(t, g.PassesOver(g.route, 10*second-usual, 10*second, 1))
}

func TestPatienceIsLearnedFromCallersWhoLeaveAndFromThoseWhoStay(t *testing.T) {
	g, c := limitedRig(t), new(Call)
	g.walkAway(1, 5*second)
	assert.False(t, g.PassesOver(g.route, 4*second, never, 1))
	assert.True(t, g.PassesOver(g.route, 5*second, never, 1))

	g.Start(c, g.route, g.now-20*second, g.now, false)
	g.Judge(c, g.now+usual, Answered)
	assert.False(t, g.PassesOver(g.route, 15*second, never, 1))
}

func TestACallThatRanOutOfTimeShowsWhatCallsNeed(t *testing.T) {
	g, c := limitedRig(t), new(Call)
	require.False(t, g.PassesOver(g.route, 9*second, 10*second, 1))
	g.Start(c, g.route, g.now-9*second, g.now, false)
	g.Judge(c, g.now+second, TimedOut)
	assert.True(t, g.PassesOver(g.route, 9*second, 10*second, 1))
}

func TestOnlyADeepOverloadServesTheNewestAndSheds(t *testing.T) {
	g := limitedRig(t)
	g.walkAway(50, 2*second)
	assert.False(t, g.PassesOver(g.route, 0, never, 200))
	assert.False(t, g.Sheds(g.route, never, 200))

	g.walkAway(500, 2*second)
	assert.True(t, g.PassesOver(g.route, 0, never, 200))
	assert.True(t, g.Sheds(g.route, never, 200))
	assert.False(t, g.Sheds(g.route, never, g.Limit()), "enough are kept to fill the limit")

	g.pass(10 * second)
	g.Wait(g.route, g.now)
	assert.False(t, g.PassesOver(g.route, 0, never, 1), "the queue has been empty")
}

func TestAStallShedsNothing(t *testing.T) {
	g := stalledRig(t)
	g.walkAway(5000, second)
	assert.False(t, g.Sheds(g.route, never, 1000))
}
