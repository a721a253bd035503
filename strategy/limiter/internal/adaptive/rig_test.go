package adaptive

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	ms     = time.Millisecond
	second = time.Second
	usual  = 100 * ms
	never  = 1000 * time.Hour
)

// rig drives a Law through time, with no queue: a call that is not admitted is turned away.
type rig struct {
	Law
	route   *Route
	now     time.Duration
	endings []ending // by time
}

type ending struct {
	at      time.Duration
	call    *Call
	verdict Verdict
}

// A fate says how long a call takes and how it ends.
type fate func() (time.Duration, Verdict)

func takes(d time.Duration) fate { return ends(d, Answered) }

func ends(d time.Duration, v Verdict) fate { return func() (time.Duration, Verdict) { return d, v } }

// mix gives one call in n the first fate, and the others the second.
func mix(n int, rare, common fate) fate {
	i := 0
	return func() (time.Duration, Verdict) {
		i++
		if i%n == 0 {
			return rare()
		}
		return common()
	}
}

// workers is a dependency with a queue, whose callers leave after patience.
func (g *rig) workers(n int, work, patience time.Duration) fate {
	free := make([]time.Duration, n)
	return func() (time.Duration, Verdict) {
		next := slices.Index(free, slices.Min(free))
		free[next] = max(free[next], g.now) + work
		if took := free[next] - g.now; took <= patience {
			return took, Answered
		}
		return patience, Left
	}
}

// newRig returns a law whose route has had 100 calls a second, of the usual latency, for 20 seconds.
func newRig() *rig {
	g := coldRig()
	g.run(20*second, 100, takes(usual))
	return g
}

func coldRig() *rig { return &rig{Law: Law{Least: 1, Most: 100_000}, route: new(Route)} }

// stalledRig returns a law whose route has had no answer for five seconds.
func stalledRig(t *testing.T) *rig {
	g := newRig()
	g.run(5*second, 100, ends(second, TimedOut))
	require.True(t, g.Stalled())
	return g
}

// run offers calls evenly, and returns how many were admitted.
func (g *rig) run(length time.Duration, rate int, f fate) (admitted int) {
	for range int(length.Seconds() * float64(rate)) {
		admitted += g.offer(g.route, f)
		g.pass(second / time.Duration(rate))
	}
	return admitted
}

// burst offers n calls at once, and returns how many were admitted.
func (g *rig) burst(n int, f fate) (admitted int) {
	for range n {
		admitted += g.offer(g.route, f)
	}
	return admitted
}

func (g *rig) offer(r *Route, f fate) (admitted int) {
	g.Arrive(r, g.now)
	if !g.Admits(r, g.now) {
		g.Wait(r, g.now)
		g.EndWait(r, g.now, g.now, TurnedAway)
		return 0
	}
	took, verdict := f()
	e := ending{g.now + took, new(Call), verdict}
	g.Start(e.call, r, g.now, g.now, false)
	at, _ := slices.BinarySearchFunc(g.endings, e.at+1, func(e ending, at time.Duration) int { return int(e.at - at) })
	g.endings = slices.Insert(g.endings, at, e)
	return 1
}

func (g *rig) pass(d time.Duration) {
	until := g.now + d
	for len(g.endings) > 0 && g.endings[0].at <= until {
		e := g.endings[0]
		g.now, g.endings = e.at, g.endings[1:]
		g.Judge(e.call, g.now, e.verdict)
		g.Finish(e.call)
	}
	g.now = until
}

func (g *rig) silent() bool { return g.route.silent(g.now.Seconds()) }
