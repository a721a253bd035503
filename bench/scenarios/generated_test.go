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

func TestNoneOfAHundredWorldsIsHarmed(t *testing.T) {
	t.Parallel()
	const batch = 10
	for first := uint64(0); first < 100; first += batch {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) {
			t.Parallel()
			simulate.CheckNoHarm(t, holdfast, first, batch)
		})
	}
}

func TestFreshWorlds(t *testing.T) {
	if *worlds == 0 {
		t.Skip("slow, and differs from run to run: run make worlds")
	}
	worst := simulate.CheckNoHarm(t, holdfast, *firstSeed, *worlds)
	t.Logf("the worst of %d worlds from seed %d, at %+.1f points:\n%v\n%v", *worlds, *firstSeed, 100*worst.Gain(), worst.World, worst)
}

func TestNoneOfAHundredServersIsHarmed(t *testing.T) {
	t.Parallel()
	const batch = 10
	for first := uint64(0); first < 100; first += batch {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) {
			t.Parallel()
			simulate.CheckServer(t, holdfastMiddleware, first, batch)
		})
	}
}

func TestFreshServers(t *testing.T) {
	if *worlds == 0 {
		t.Skip("slow, and differs from run to run: run make servers")
	}
	worst := simulate.CheckServer(t, holdfastMiddleware, *firstSeed, *worlds)
	t.Logf("the worst of %d worlds from seed %d, at %+.1f points:\n%v\n%v", *worlds, *firstSeed, 100*worst.Gain(), worst.World, worst)
}
