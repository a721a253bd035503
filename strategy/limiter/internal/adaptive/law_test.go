package adaptive

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnOverloadedDependencyIsKeptBusyAndPrompt(t *testing.T) {
	for name, g := range map[string]*rig{"warm": newRig(), "cold": coldRig()} {
		dependency := g.workers(20, usual, second)
		g.run(15*second, 2000, dependency)
		var slowest time.Duration
		admitted := g.run(20*second, 2000, func() (time.Duration, Verdict) {
			took, v := dependency()
			slowest = max(slowest, took)
			return took, v
		})
		assert.InEpsilon(t, 20*200, admitted, 0.1, name)
		assert.Less(t, slowest, 3*usual, name)
	}
}

func TestALimitIsFoundBelowMostThoughTheFirstGuessIsAbove(t *testing.T) {
	g := newRig()
	g.Most = 12
	g.run(20*second, 100, g.workers(1, usual, second))
	assert.Less(t, g.Limit(), 5)
}

func TestBurstsAreSoonAdmittedWholeAfterAStall(t *testing.T) {
	g, admitted := stalledRig(t), 0
	for range 25 { // With no queue, only the last few calls of a burst measure the limit.
		g.pass(second)
		admitted = g.burst(1000, takes(usual))
	}
	assert.Equal(t, 1000, admitted)
}

func TestOnlyTheRouteInTroubleIsLimited(t *testing.T) {
	g := stalledRig(t)
	healthy, admitted := new(Route), 0
	for range 100 {
		admitted += g.offer(healthy, takes(usual))
	}
	assert.Equal(t, 100, admitted)
	assert.Equal(t, NotLimited, healthy.Cause())
}

func TestARouteThatHasRecoveredLeavesTheLimitToTheOthers(t *testing.T) {
	g, other := newRig(), new(Route)
	both := func(length time.Duration, rate int, own, others fate) {
		for range length / usual {
			g.offer(other, others)
			g.run(usual, rate, own)
		}
	}
	both(10*second, 100, takes(usual), takes(ms))
	both(10*second, 100, ends(second, TimedOut), ends(second, TimedOut))
	require.Equal(t, Losses, other.Cause())

	dependency := g.workers(20, usual, second)
	both(10*second, 100, dependency, takes(ms))
	both(10*second, 1000, dependency, takes(ms))
	assert.Equal(t, NotLimited, other.Cause())
	assert.NotEqual(t, NotLimited, g.route.Cause())
}

func TestTheFirstLimitFollowsWhatTheDependencyShowsThatItCanDo(t *testing.T) {
	g := newRig()
	dependency := g.workers(100, usual, never)
	for g.now < time.Minute && !g.measured {
		g.run(ms, 3000, dependency)
		if g.Limit() > 0 && g.counted <= g.Limit() {
			break
		}
	}
	assert.InEpsilon(t, 100, g.Limit(), 0.2, "it had only ever had 10 calls in flight")
}

func TestAStallLetsOnlyProbesThrough(t *testing.T) {
	g := stalledRig(t)
	assert.Equal(t, 1, g.Limit())
	assert.InDelta(t, 10/leastProbeGap, g.run(10*second, 100, takes(never)), 10, "calls that hang keep every permit")
}

func TestAnAnswerEndsAStallThoughOlderCallsHang(t *testing.T) {
	g := stalledRig(t)
	g.run(10*second, 100, takes(never))
	g.run(second, 100, takes(usual))
	assert.Equal(t, 100, g.run(second, 100, takes(usual)))
}

func TestAPromptFailureEndsAStallAndMovesNoLimit(t *testing.T) {
	g := stalledRig(t)
	g.run(second, 1000, ends(usual, Failed))
	require.False(t, g.Stalled())
	limit := g.Limit()
	g.run(10*second, 1000, ends(usual, Failed))
	assert.Equal(t, limit, g.Limit())
}

func TestALimitThatStallsTheDependencyIsCut(t *testing.T) {
	g := stalledRig(t)
	resume := func() int {
		g.pass(2 * second)
		g.offer(g.route, takes(usual))
		g.pass(usual)
		return g.Limit()
	}
	first := resume()
	g.run(3*second, 1000, ends(second, TimedOut))
	require.True(t, g.Stalled())
	assert.Less(t, resume(), first/2)
	assert.InEpsilon(t, 1, g.cliff, 0.01)
}

func TestCallsThatBecomeFarSlowerAreSoonAllAdmitted(t *testing.T) {
	g := newRig()
	g.run(25*second, 100, takes(50*usual))
	assert.Equal(t, 1000, g.run(10*second, 100, takes(50*usual)))
	g.run(2*time.Minute, 100, takes(50*usual))
	assert.Zero(t, g.Limit())
	assert.InEpsilon(t, 50*usual, g.route.Baseline(), 0.1)
}

func TestAFirstLimitWithManyLossesSaysNothingOfTheQueue(t *testing.T) {
	g := stalledRig(t)
	assert.True(t, g.unhelped(cost{calls: 10, lost: 1}))
	assert.False(t, g.unhelped(cost{calls: 10, lost: 8}))
}

func TestALimitEndsOnceCallsAreAnsweredWithoutPressingOnIt(t *testing.T) {
	g := stalledRig(t)
	g.run(10*second, 1, ends(usual/2, TimedOut))
	require.NotZero(t, g.Limit(), "a breaker may be what keeps calls away")
	g.run(5*second, 100, takes(usual))
	assert.Zero(t, g.Limit())
}

func TestALimitOnAPileEndsIfAnswersDryUpWithNoLoss(t *testing.T) {
	g := newRig()
	g.run(second, 200, takes(time.Minute))
	require.Equal(t, Pileup, g.route.Cause())
	g.run(5*second, 200, takes(time.Minute))
	assert.Equal(t, 2000, g.run(10*second, 200, takes(time.Minute)))
}

func TestALimitThatDoesNotHelpIsGivenUpForAWhile(t *testing.T) {
	g, lost := stalledRig(t), ends(second, TimedOut)
	g.run(futileTime*second, 100, lost)
	assert.Equal(t, 1000, g.run(10*second, 100, lost))
	g.run(memory*second, 100, lost)
	assert.True(t, g.Stalled())
}

func TestALimitWithNoCallsIsForgotten(t *testing.T) {
	g := stalledRig(t)
	g.pass(5 * second)
	g.Review(g.now)
	assert.Zero(t, g.Limit())
	assert.True(t, g.route.Idle())
}

func TestOnlyTheFirstVerdictCounts(t *testing.T) {
	g, c := coldRig(), new(Call)
	g.Start(c, g.route, 0, 0, false)
	g.Judge(c, usual, Answered)
	g.Finish(c)
	g.Judge(c, time.Hour, Answered)
	g.Finish(c)
	assert.Equal(t, usual, g.route.Baseline())
	assert.True(t, g.route.Idle())
}

// Whatever has happened, the counts add up and a healthy dependency gets all its calls again.
func TestTheLawAlwaysRecovers(t *testing.T) {
	times := rapid.SampledFrom([]time.Duration{0, ms, usual, 3 * usual, second, 20 * second})
	fates := rapid.Custom(func(t *rapid.T) fate {
		return ends(times.Draw(t, "took"), Verdict(rapid.IntRange(int(Unsent), int(Left)).Draw(t, "verdict")))
	})
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		g, routes := coldRig(), []*Route{new(Route), new(Route)}
		for range rapid.IntRange(1, 8).Draw(t, "spells") {
			g.route = rapid.SampledFrom(routes).Draw(t, "route")
			f := mix(rapid.IntRange(1, 10).Draw(t, "mix"), fates.Draw(t, "rare"), fates.Draw(t, "common"))
			g.run(3*second, rapid.IntRange(1, 300).Draw(t, "rate"), f)
			require.GreaterOrEqual(t, g.Limit(), 0)
		}
		g.pass(time.Minute)
		require.Zero(t, g.counted)
		g.run(time.Minute, 50, takes(usual))
		require.Equal(t, 250, g.run(5*second, 50, takes(usual)))
	})
}
