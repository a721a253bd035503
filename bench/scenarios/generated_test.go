package scenarios

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/bench/scenarios/internal/report"
	"github.com/holdfast/holdfast/simulate"
)

var (
	firstSeed  = flag.Uint64("seed", 0, "the first seed of TestScoreboard")
	worlds     = flag.Int("worlds", 0, "run TestScoreboard on this many worlds of each generator; one is shown in full")
	generators = flag.String("generators", "clients,servers,pools,mixed", "the generators of TestScoreboard, with commas between them")
	scoresFile = flag.String("scores", "", "write the score of each world of TestScoreboard to this `file`, as CSV")
)

// These are the targets of the scoreboard, as shares of the worlds and of the requests.
const mostHarmed, worstLoss = 0.01, 0.10

// A generator is a column of the scoreboard.
type generator struct {
	name     string
	generate func(uint64) simulate.World
	// These are the mean and the standard deviation of the gains of commit 9107a1d, in the recorded worlds.
	// They must be measured again when the generator or the simulator changes.
	releaseGain, releaseSpread float64
}

const recordedSeed, recordedWorlds = 5_000_000, 1000

func allGenerators() []generator {
	return []generator{
		{"clients", simulate.Generate, 0.0874, 0.189},
		{"servers", simulate.GenerateServer, 0.0650, 0.177},
		{"pools", simulate.GeneratePool, 0.0700, 0.159},
		{"mixed", simulate.GenerateMixed, 0.0178, 0.124},
	}
}

// allowance returns how far the mean gain of all may be below the release's by chance. In the recorded
// worlds only the runs differ. In others it is two standard errors of the difference between the samples.
func (g generator) allowance(all scores) float64 {
	const betweenRuns = 0.001
	if len(all) == recordedWorlds && all[0].seed == recordedSeed {
		return betweenRuns
	}
	return 2 * g.releaseSpread * math.Sqrt(1.0/recordedWorlds+1/float64(len(all)))
}

// defaultsFor returns what a user with no settings would put in front of the calls of w. Only a client
// that reads a body has streams, so those go through the transport, and in half of the worlds keep their permits.
func defaultsFor(w simulate.World) simulate.Client {
	if w.Inbound {
		return holdfastMiddleware
	}
	if hasStreams(w) && w.Layers == 0 {
		return holdfastTransport(w.Seed%2 == 0)
	}
	return holdfast
}

// A score is how Holdfast fared in one world, against a bare call.
type score struct {
	seed                       uint64
	gain, routeLoss, extraLoad float64
}

func (s score) lost() bool      { return s.gain <= -simulate.HarmMargin }
func (s score) lostRoute() bool { return s.routeLoss >= simulate.RouteHarmMargin }

// scoreWorld takes the mean of three runs if the first looks harmed, since runs of one seed differ.
func scoreWorld(t *testing.T, w simulate.World) score {
	r := simulate.Report{Bare: measure(t, simulate.Bare, w)}
	var gain, routeLoss, extraLoad, runs float64
	for wanted := 1.0; runs < wanted; runs++ {
		r.Result = measure(t, defaultsFor(w), w)
		_, loss := r.RouteLoss()
		gain, routeLoss, extraLoad = gain+r.Gain(), routeLoss+loss, extraLoad+r.ExtraLoad()
		if r.Gain() <= -simulate.HarmMargin || loss >= simulate.RouteHarmMargin {
			wanted = 3
		}
	}
	return score{w.Seed, gain / runs, routeLoss / runs, extraLoad / runs}
}

// scores are those of the worlds of one generator.
type scores []score

// play scores n worlds on all processors.
func (g generator) play(t *testing.T, first uint64, n int) scores {
	all := make(scores, n)
	var taken atomic.Int64
	t.Run(g.name, func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("worlds", func(t *testing.T) {
				t.Parallel()
				for i := taken.Add(1) - 1; i < int64(n); i = taken.Add(1) - 1 {
					all[i] = scoreWorld(t, g.generate(first+uint64(i)))
				}
			})
		}
	})
	return all
}

func (all scores) count(is func(score) bool) int {
	return len(slices.DeleteFunc(slices.Clone(all), func(s score) bool { return !is(s) }))
}

func (all scores) worstLoss() (loss float64) {
	for _, s := range all {
		loss = max(loss, -s.gain)
	}
	return loss
}

func (all scores) mean(of func(score) float64) (mean float64) {
	for _, s := range all {
		mean += of(s) / float64(len(all))
	}
	return mean
}

func (all scores) meanGain() float64 { return all.mean(func(s score) float64 { return s.gain }) }

// harmed lists the harmed worlds, worst first.
func (all scores) harmed() string {
	var b strings.Builder
	for _, s := range slices.SortedFunc(slices.Values(all), func(a, b score) int { return cmp.Compare(a.gain, b.gain) }) {
		switch {
		case s.lostRoute():
			fmt.Fprintf(&b, "  seed %d: %+.1f points, and a route loses %.1f\n", s.seed, 100*s.gain, 100*s.routeLoss)
		case s.lost():
			fmt.Fprintf(&b, "  seed %d: %+.1f points\n", s.seed, 100*s.gain)
		}
	}
	return b.String()
}

// A scoreRow is a row of the scoreboard. Judge returns a generator's cell, and whether it meets the target.
type scoreRow struct {
	name, target string
	judge        func(generator, scores) (cell string, met bool)
}

func scoreRows() []scoreRow {
	few := func(is func(score) bool) func(generator, scores) (string, bool) {
		return func(_ generator, all scores) (string, bool) {
			n := all.count(is)
			return fmt.Sprintf("%d of %d", n, len(all)), n <= int(math.Ceil(mostHarmed*float64(len(all))))
		}
	}
	return []scoreRow{
		{"Worlds that lose 2 points", "At most 1%", few(score.lost)},
		{"The worst loss", "Under 10", func(_ generator, all scores) (string, bool) {
			return fmt.Sprintf("%.1f", 100*all.worstLoss()), all.worstLoss() < worstLoss
		}},
		{"Worlds where a healthy route loses 5", "At most 1%", few(score.lostRoute)},
		{"The mean gain", "That of 9107a1d, less chance", func(g generator, all scores) (string, bool) {
			gain, allowance := all.meanGain(), g.allowance(all)
			return fmt.Sprintf("%+.1f (%+.1f less %.1f)", 100*gain, 100*g.releaseGain, 100*allowance), gain >= g.releaseGain-allowance
		}},
		{"The mean extra load", "", func(_ generator, all scores) (string, bool) {
			return fmt.Sprintf("%+.1f%%", 100*all.mean(func(s score) float64 { return s.extraLoad })), true
		}},
	}
}

// scoreboard returns the table for the scores of each generator, and the targets that they miss.
func scoreboard(chosen []generator, results []scores) (table string, misses []string) {
	header := []string{"Against a bare call", "Target"}
	for _, g := range chosen {
		header = append(header, "`"+g.name+"`")
	}
	var rows [][]string
	for _, row := range scoreRows() {
		cells := []string{row.name, row.target}
		for i, g := range chosen {
			cell, met := row.judge(g, results[i])
			if !met {
				misses, cell = append(misses, g.name+": "+row.name), cell+", missed"
			}
			cells = append(cells, cell)
		}
		rows = append(rows, cells)
	}
	return report.Table(header, rows...), misses
}

func chosenGenerators(t *testing.T) (chosen []generator) {
	for name := range strings.SplitSeq(*generators, ",") {
		i := slices.IndexFunc(allGenerators(), func(g generator) bool { return g.name == name })
		if i < 0 {
			t.Fatalf("no generator is named %q: choose from clients, servers, pools and mixed", name)
		}
		chosen = append(chosen, allGenerators()[i])
	}
	return chosen
}

func TestScoreboard(t *testing.T) {
	if *worlds == 0 {
		t.Skip("slow, and differs from run to run: run make scoreboard")
	}
	require.Positive(t, *worlds, "the number of worlds")
	chosen := chosenGenerators(t)
	if *worlds == 1 {
		for _, g := range chosen {
			w := g.generate(*firstSeed)
			fmt.Printf("%v\n\n%v\n", w, simulate.Run(t, w, defaultsFor(w)))
		}
		return
	}

	var results []scores
	csv := []byte("generator,seed,gain,route_loss,extra_load\n")
	for _, g := range chosen {
		all := g.play(t, *firstSeed, *worlds)
		results = append(results, all)
		fmt.Printf("Harmed in %s, of %d worlds from seed %d:\n%s\n", g.name, *worlds, *firstSeed, cmp.Or(all.harmed(), "  none\n"))
		for _, s := range all {
			csv = fmt.Appendf(csv, "%s,%d,%.4f,%.4f,%.4f\n", g.name, s.seed, s.gain, s.routeLoss, s.extraLoad)
		}
	}
	table, misses := scoreboard(chosen, results)
	fmt.Println(table)
	if len(misses) > 0 {
		t.Errorf("targets missed:\n%s", strings.Join(misses, "\n"))
	}
	if *scoresFile != "" {
		require.NoError(t, os.WriteFile(*scoresFile, csv, 0o644))
	}
	if *docsDir != "" {
		rewriteSection(t, "scoreboard", table)
	}
}

func TestScoreboardFailsOnlyBeyondItsTargets(t *testing.T) {
	g := generator{name: "g", releaseGain: 0.05, releaseSpread: 0.1} // Fresh seeds are allowed 0.9 points.
	for name, c := range map[string]struct {
		first       uint64
		usual       float64
		odd         score
		odds        int
		missedInRow string
	}{
		"within all":            {1, 0.044, score{gain: -0.099, routeLoss: 0.05}, 10, ""},
		"too many lose":         {1, 0.06, score{gain: -0.02}, 11, "Worlds that lose 2 points"},
		"one loses much":        {1, 0.06, score{gain: -0.1}, 1, "The worst loss"},
		"too many routes":       {1, 0.06, score{routeLoss: 0.05}, 11, "Worlds where a healthy route loses 5"},
		"too little gain":       {1, 0.04, score{}, 0, "The mean gain"},
		"less on the same ones": {recordedSeed, 0.048, score{}, 0, "The mean gain"},
	} {
		all := slices.Concat(slices.Repeat(scores{{seed: c.first, gain: c.usual}}, recordedWorlds-c.odds), slices.Repeat(scores{c.odd}, c.odds))
		_, misses := scoreboard([]generator{g}, []scores{all})
		assert.Equal(t, c.missedInRow, strings.TrimPrefix(strings.Join(misses, ", "), "g: "), name)
	}
}

// A design that harms one world in a hundred stays within these counts in 49 samples of 50.
func TestASampleOfWorldsKeepsToTheScoreboard(t *testing.T) {
	type sample struct{ worlds, mostByChance int }
	samples := []sample{{20, 1}, {100, 3}}
	if testing.Short() {
		samples = []sample{{2, 1}}
	}
	for _, g := range allGenerators() {
		played := g.play(t, 0, samples[len(samples)-1].worlds)
		for _, sample := range samples {
			all := played[:sample.worlds]
			harmed := fmt.Sprintf("%s, %d worlds:\n%s", g.name, sample.worlds, all.harmed())
			assert.LessOrEqual(t, all.count(score.lost), sample.mostByChance, harmed)
			assert.LessOrEqual(t, all.count(score.lostRoute), sample.mostByChance, harmed)
			assert.Less(t, all.worstLoss(), worstLoss, harmed)
			assert.GreaterOrEqual(t, all.meanGain(), g.releaseGain-g.allowance(all), harmed)
		}
	}
}
