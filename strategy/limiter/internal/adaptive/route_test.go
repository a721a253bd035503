package adaptive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheBaselineIsLearnedFromAnswersOnly(t *testing.T) {
	g := coldRig()
	g.run(10*second, 100, mix(2, takes(usual), mix(2, ends(ms, Failed), ends(second, TimedOut))))
	assert.InEpsilon(t, usual, g.route.Baseline(), 0.01)
}

func TestTheBaselineDoesNotFollowAGrowingQueue(t *testing.T) {
	g := coldRig()
	g.run(10*second, 120, g.workers(10, usual, never))
	assert.Less(t, g.route.Baseline(), 2*usual, "calls now take twenty times as long")
}

func TestARouteThatStaysSlowerLearnsItsNewBaseline(t *testing.T) {
	g := newRig()
	g.run(10*second, 100, takes(5*usual))
	require.True(t, g.silent())
	assert.Equal(t, 9000, g.run(90*second, 100, takes(5*usual)), "slowness alone earns no limit")
	assert.False(t, g.silent())
	assert.InEpsilon(t, 5*usual, g.route.Baseline(), 0.01)
}

func TestAddedCallsLeaveARouteUnlimited(t *testing.T) {
	for name, added := range map[string]fate{"slow": takes(8 * second), "abandoned": ends(5*second, Left), "refused": ends(ms, Refused)} {
		g := coldRig()
		g.run(time.Minute, 1, takes(5*ms))
		assert.Equal(t, 3000, g.run(time.Minute, 50, mix(50, takes(5*ms), added)), name)
		assert.Zero(t, g.Limit(), name)
	}
}

func TestAnswersAreNotDueFromCallsThatNeverCame(t *testing.T) {
	g := newRig()
	g.run(10*second, 1, takes(5*usual))
	assert.False(t, g.silent())
}

func TestAStrayPromptAnswerDoesNotEndASilence(t *testing.T) {
	g := newRig()
	g.run(5*second, 100, mix(50, takes(usual), ends(second, TimedOut)))
	assert.Equal(t, Losses, g.route.Cause())
}

func TestLossesEarnALimit(t *testing.T) {
	for _, v := range []Verdict{TimedOut, Left, Refused, Failed} {
		g := newRig()
		g.run(2*second, 100, ends(3*usual, v))
		assert.Equal(t, Losses, g.route.Cause(), v)
	}
}

func TestSomeLossesEarnNoLimit(t *testing.T) {
	for name, f := range map[string]fate{
		"half of slower calls":         mix(2, takes(3*usual), ends(4*usual, TimedOut)),
		"deadlines below the baseline": ends(usual/2, TimedOut),
		"prompt failures":              ends(usual, Failed),
		"calls that were never sent":   ends(3*usual, Unsent),
	} {
		g := newRig()
		assert.Equal(t, 1000, g.run(10*second, 100, f), name)
		assert.Zero(t, g.Limit(), name)
	}
}

func TestLossesThatAreUsualEarnNoLimit(t *testing.T) {
	g, refused := coldRig(), ends(ms, Refused)
	g.run(20*second, 1000, mix(10, takes(usual), refused))
	assert.Equal(t, 1000, g.run(second, 1000, refused))
}

func TestTheTailOfOneBurstEarnsNoLimit(t *testing.T) {
	g := newRig()
	g.pass(second)
	for range 3 {
		g.burst(60, mix(3, ends(6*usual, TimedOut), takes(3*usual)))
		g.pass(second)
	}
	assert.Zero(t, g.Limit())
}

func TestAPileThatShowsAQueueEarnsALimitBeforeAnyCallIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		rate int
		fate func(*rig) fate
	}{
		"more calls come":    {200, func(*rig) fate { return takes(never) }},
		"answers still come": {100, func(g *rig) fate { return g.workers(4, usual, never) }},
	} {
		g := newRig()
		for f := c.fate(g); g.Limit() == 0 && g.now < time.Minute; {
			g.offer(g.route, f)
			g.pass(second / time.Duration(c.rate))
		}
		assert.Equal(t, Pileup, g.route.Cause(), name)
		assert.InEpsilon(t, pileFactor*10+pileMargin, g.route.inFlight.len, 0.1, name)
	}
}

func TestAPileOfCallsThatAreOnlySlowerEarnsNoLimit(t *testing.T) {
	g := newRig()
	assert.Equal(t, 3000, g.run(30*second, 100, takes(50*usual)))
}

// A busy processor takes in requests in batches, so a flood may look like the usual rate at first.
func TestASurgeEarnsALimitThoughThePileCameFirst(t *testing.T) {
	g := newRig()
	require.Equal(t, 200, g.run(2*second, 100, takes(never)))
	g.run(second, 500, takes(never))
	assert.Equal(t, Pileup, g.route.Cause())
}

func TestTheFirstLimitHasRoomForUsualBursts(t *testing.T) {
	g := coldRig()
	for range 20 {
		g.burst(100, takes(usual))
		g.pass(5 * second)
	}
	assert.Greater(t, g.route.firstLimit(g.now.Seconds()), 50.0, "two calls are in flight on average")
}

func TestAFewFirstAnswersDoNotSayWhatIsUsual(t *testing.T) {
	g := coldRig()
	for range firstAnswers + 1 {
		g.offer(g.route, takes(5*ms))
	}
	assert.Equal(t, 500, g.run(10*second, 50, takes(2*second)))
}

func TestABurstIsNoPileup(t *testing.T) {
	g := newRig()
	admitted := 0
	for range 1000 {
		admitted += g.offer(g.route, takes(usual))
		g.pass(usual / 500)
	}
	assert.Equal(t, 1000, admitted)
}
