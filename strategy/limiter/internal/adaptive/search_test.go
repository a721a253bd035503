package adaptive

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// at returns a reading with no doubt and no losses.
func at(limit, slowdown float64) reading {
	return reading{limit: limit, slowdown: slowdown, doubt: 1}
}

func (r reading) with(change func(*reading)) reading {
	change(&r)
	return r
}

func TestEachReadingMovesTheLimit(t *testing.T) {
	unhelped := func(r *reading) { r.unhelped = true }
	for name, c := range map[string]struct {
		readings     []reading
		limit, floor float64
	}{
		"no queue raises it boldly":          {[]reading{at(100, 1)}, 100 * aimHigh, 1},
		"it never rests":                     {[]reading{at(100, 1.6)}, 100 * leastRaise, 1},
		"a long queue cuts it":               {[]reading{at(100, 2)}, 100 * aimLow / 2, 1},
		"a cut is bounded":                   {[]reading{at(100, 50)}, 100 * deepestCut, 1},
		"a cut that is followed is repeated": {[]reading{at(100, 50), at(35, 17)}, 35 * deepestCut, 1},
		"a cut that is ignored is undone":    {[]reading{at(100, 5), at(35, 5)}, 35 * 5, 5},
		"raises that are ignored double it":  {[]reading{at(100, 1), at(140, 1), at(196, 1)}, 196 * double, 1},
		"a cut shows the floor":              {[]reading{at(100, 4), at(35, 1.5)}, 35 * aimHigh, 1.5},
		"a cut below the floor is repeated":  {[]reading{at(100, 2), at(42, 0.84)}, 42.0 / double, 0.84},
		"the least limit is tested upward":   {[]reading{at(1, 3)}, double, 1},
		"a first limit that does not help":   {[]reading{at(100, 30).with(unhelped)}, 100 * 30, 30},
		"doubt spares it a cut":              {[]reading{at(100, 2.2).with(func(r *reading) { r.doubt = 1.44 })}, 120, 1},
		"losses bound the jump after a cut":  {[]reading{at(100, 5), at(35, 5).with(func(r *reading) { r.lostShare = 0.1 })}, 35 * double, 5},
		"overdue calls test nothing":         {[]reading{at(100, 3).with(unhelped).with(func(r *reading) { r.spare = true })}, 100, 1},
	} {
		s := search{floor: 1}
		for _, r := range c.readings {
			s.limit = r.limit
			s.step(r, 1)
		}
		assert.InEpsilon(t, c.limit, s.limit, 0.01, name)
		assert.InEpsilon(t, c.floor, s.floor, 0.01, name)
	}
}

func TestALimitRisesCarefullyNearTheTimeThatCallsWereLostAfter(t *testing.T) {
	for latency, want := range map[float64]float64{0.1: 100 * aimHigh, 0.4: 125, 0.9: 100 * carefulRaise} {
		s := search{limit: 100, floor: 1, cliff: 1}
		s.step(at(100, 1).with(func(r *reading) { r.latency = latency }), 1)
		assert.InEpsilon(t, want, s.limit, 0.001, latency)
	}
}

func TestAWindowWaitsForAllButItsStragglers(t *testing.T) {
	g := newRig()
	var w window
	w.reset()
	calls := make([]Call, 20)
	for i := range calls {
		calls[i].route = g.route
		w.enter(&calls[i], 20)
	}
	for i := range 18 {
		assert.False(t, w.over(0.1))
		assert.True(t, w.leave(&calls[i]))
		w.add(&g.route.usual, 0.1, true)
	}
	assert.True(t, w.over(0.1))
	total := w.total(1.1)
	assert.InEpsilon(t, (18*0.1+2*1.1)/(20*0.1), total.slowdown(), 0.01)
}

func TestAWindowOfFewCallsEndsByTime(t *testing.T) {
	var w window
	for range fewestAnswers {
		w.add(&newRig().route.usual, 1, true)
	}
	assert.False(t, w.full(1))
	assert.True(t, w.full(windowLatencies+1))
}
