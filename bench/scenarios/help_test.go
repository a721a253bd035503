package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/simulate"
)

// An overloadCase is a scenario, and the share of its server's capacity that must be kept.
type overloadCase struct {
	name   string
	target float64
}

func overloadCases() []overloadCase {
	return []overloadCase{
		{"surge", 0.9},
		{"flood", 0.9},
		{"surge-cancelled", 0.9},
		{"flood-bounded-queue", 0.9},
		{"surge-thrashing", 0.85},
		{"flood-costly-refusals", 0.85},
	}
}

func TestOverloadIsShedWithNoSettings(t *testing.T) {
	t.Parallel()
	for _, c := range overloadCases() {
		if testing.Short() && c.name != "surge" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			atScales(t, c.name, nil, func(t *testing.T, w simulate.World, _ scale) {
				r := measure(t, holdfast, w)
				assert.GreaterOrEqual(t, shareOfCapacity(r), c.target)
				assert.LessOrEqual(t, r.P50, 4*w.Server.Latency.Mean)
			})
		})
	}
}
