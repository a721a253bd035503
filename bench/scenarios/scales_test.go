package scenarios

import (
	"flag"
	"maps"
	"testing"
	"time"

	"github.com/holdfast/holdfast/simulate"
)

var large = flag.Bool("large", true, "also run the scenarios at ten times their size")

// A scale multiplies the sizes and the times of a scenario.
type scale struct{ size, time float64 }

// atEveryScale runs check on a scenario as it is given, and at a tenth and ten times its sizes and its times.
func atEveryScale(t *testing.T, name string, check func(*testing.T, simulate.World, scale)) {
	atScales(t, name, map[string]scale{"small": {0.1, 1}, "quick": {1, 0.1}, "slow": {1, 10}}, check)
}

// atScales runs check on a scenario as it is given, at the other scales, and at ten times its size.
func atScales(t *testing.T, name string, others map[string]scale, check func(*testing.T, simulate.World, scale)) {
	scales := map[string]scale{"usual": {1, 1}}
	maps.Copy(scales, others)
	if *large {
		scales["large"] = scale{10, 1}
	}
	each(t, scales, func(t *testing.T, s scale) { check(t, s.apply(scenario(t, name)), s) })
}

func (s scale) of(d time.Duration) time.Duration { return time.Duration(float64(d) * s.time) }

// apply returns w at this scale. A quicker world that names no timeout gets a tenth of
// the default, since a timeout is one of its times.
func (s scale) apply(w simulate.World) simulate.World {
	if s.time < 1 && w.AttemptTimeout == 0 {
		w.AttemptTimeout = 10 * second
	}
	return w.Scaled(w.Rate()*s.size/s.time, s.of(w.Server.Latency.Mean))
}
