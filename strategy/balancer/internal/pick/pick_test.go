package pick_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/balancer/internal/pick"
)

type candidate struct {
	weight, merit, warmth float64 // 0 means 1
	waiting, open         int64
	strained              bool
}

func orOne(x float64) float64 {
	if x == 0 {
		return 1
	}
	return x
}

func (c *candidate) IsStrained(time.Duration) bool { return c.strained }

func (c *candidate) Standing(time.Duration) pick.Standing {
	return pick.Standing{Merit: orOne(c.merit), Warmth: orOne(c.warmth), Waiting: c.waiting, Open: c.open}
}

func TestTheShareOfACandidate(t *testing.T) {
	for name, c := range map[string]struct {
		first, second candidate
		want          float64
	}{
		"follows its weight":                         {candidate{weight: 9}, candidate{}, 0.9},
		"follows its merit":                          {candidate{merit: 0.25}, candidate{}, 0.2},
		"follows its warmth":                         {candidate{warmth: 0.25}, candidate{}, 0.2},
		"is even if both are as bad":                 {candidate{merit: 0.01}, candidate{merit: 0.01}, 0.5},
		"stays if the other has no room":             {candidate{merit: 0.01}, candidate{strained: true}, 0.5},
		"stays under a load that chance explains":    {candidate{waiting: 12}, candidate{waiting: 9}, 0.5},
		"stays under a load that its weight does":    {candidate{weight: 9, waiting: 90}, candidate{waiting: 10}, 0.9},
		"falls under more calls":                     {candidate{waiting: 20}, candidate{waiting: 5}, 0.0625},
		"falls under more streams":                   {candidate{open: 20}, candidate{open: 5}, 0.0625},
		"is not won by being idle with no merit":     {candidate{merit: 0.02}, candidate{waiting: 10}, 0.02},
		"is won by being idle if neither has room":   {candidate{merit: 0.02, strained: true}, candidate{waiting: 10, strained: true}, 0.9375},
		"is won by having no streams while it warms": {candidate{warmth: 0.1}, candidate{open: 200}, 0.89},
	} {
		const picks = 20_000
		set, random, won := pick.NewSet([]*candidate{&c.first, &c.second}, []float64{orOne(c.first.weight), 1}), randomizer.Seeded(1), 0.0
		for range picks {
			if set.Pick(random, 0) == &c.first {
				won++
			}
		}
		assert.InDelta(t, c.want, won/picks, 0.015, name)
	}
}

func TestARandomizerThatStraysStaysInRange(t *testing.T) {
	assert.Equal(t, []int{0, 0, 2, 2}, []int{pick.Index(-1, 3), pick.Index(0, 3), pick.Index(1, 3), pick.Index(7, 3)})
}
