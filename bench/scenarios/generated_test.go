package scenarios

import (
	"flag"
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/simulate"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of TestFreshWorlds and TestFreshServers")
	worlds    = flag.Int("worlds", 0, "run those tests on this many worlds")
)

// A worldCheck is simulate.CheckNoHarm or simulate.CheckServer.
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
	checkHundred(t, simulate.CheckServer, holdfastMiddleware)
}

func TestFreshWorlds(t *testing.T) { checkFresh(t, simulate.CheckNoHarm, holdfast, "worlds") }

func TestFreshServers(t *testing.T) {
	checkFresh(t, simulate.CheckServer, holdfastMiddleware, "servers")
}
