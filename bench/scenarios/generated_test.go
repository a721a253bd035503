package scenarios

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/simulate"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the tests of fresh worlds")
	worlds    = flag.Int("worlds", 0, "run those tests on this many worlds")
)

// A worldCheck is simulate.CheckNoHarm or simulate.CheckServerNoHarm.
type worldCheck func(t *testing.T, client simulate.Client, first uint64, n int) simulate.Report

func checkHundred(t *testing.T, check worldCheck, client simulate.Client) {
	const batch = 10
	for first := uint64(0); first < 100; first += batch {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) {
			t.Parallel()
			check(t, client, first, batch)
		})
	}
}

// checkFresh runs only when the given make target sets the flags.
func checkFresh(t *testing.T, check worldCheck, client simulate.Client, target string) {
	if *worlds == 0 {
		t.Skip("slow, and differs from run to run: run make " + target)
	}
	worst := check(t, client, *firstSeed, *worlds)
	t.Logf("the worst of %d worlds from seed %d, at %+.1f points:\n%v\n%v", *worlds, *firstSeed, 100*worst.Gain(), worst.World, worst)
}

func TestNoneOfAHundredWorldsIsHarmed(t *testing.T) {
	t.Parallel()
	checkHundred(t, simulate.CheckNoHarm, holdfast)
}

func TestNoneOfAHundredServersIsHarmed(t *testing.T) {
	t.Parallel()
	checkHundred(t, simulate.CheckServerNoHarm, holdfastMiddleware)
}

func TestFreshWorlds(t *testing.T) { checkFresh(t, simulate.CheckNoHarm, holdfast, "worlds") }

func TestFreshServers(t *testing.T) {
	checkFresh(t, simulate.CheckServerNoHarm, holdfastMiddleware, "servers")
}

// overEndpoints returns the world of a seed with its server split into two to five endpoints. Each
// fault strikes all of them, or one.
func overEndpoints(seed uint64) simulate.World {
	dice := rand.New(rand.NewPCG(seed, 1))
	n := 2 + dice.IntN(4)
	w := withEndpoints(simulate.Generate(seed), n)
	w.Layers = 0 // Each layer would choose again among the same endpoints.
	w.Server.Workers, w.Server.MaxInFlight = (w.Server.Workers+n-1)/n, (w.Server.MaxInFlight+n-1)/n
	for i := range w.Faults {
		if w.Faults[i].Kind != simulate.Surge && dice.IntN(2) == 0 {
			w.Faults[i].Endpoint = w.Endpoints[dice.IntN(n)].Name
		}
	}
	return w
}

// measurePools returns how many of n worlds from overEndpoints are harmed, and the mean gain over a bare call.
func measurePools(t *testing.T, first uint64, n int) (harmed int, gain float64) {
	for i := range uint64(n) {
		w := overEndpoints(first + i)
		r := simulate.Report{Result: simulate.Measure(t, w, "pool", holdfast), Bare: simulate.Measure(t, w, "bare call", simulate.Bare)}
		if gain += r.Gain() / float64(n); r.Harmed() {
			harmed++
			t.Logf("seed %d is harmed, at %+.1f points: %v\n%v", first+i, 100*r.Gain(), w, r)
		}
	}
	t.Logf("%d of %d worlds from seed %d are harmed, and the mean gain is %+.1f points", harmed, n, first, 100*gain)
	return harmed, gain
}

// Some harm is known: moving the calls of a dead endpoint can overload the others. This holds it to
// about the rate that the manual gives.
func TestFewPoolsAreHarmed(t *testing.T) {
	t.Parallel()
	harmed, gain := measurePools(t, 0, 50)
	assert.LessOrEqual(t, harmed, 3)
	assert.Positive(t, gain)
}

func TestFreshPools(t *testing.T) {
	if *worlds == 0 {
		t.Skip("slow, and differs from run to run: run make pools")
	}
	_, gain := measurePools(t, *firstSeed, *worlds)
	assert.Positive(t, gain)
}
