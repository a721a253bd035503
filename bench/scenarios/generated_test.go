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
}

func allGenerators() []generator {
	return []generator{
		{"clients", simulate.Generate},
		{"servers", simulate.GenerateServer},
		{"pools", simulate.GeneratePool},
		{"mixed", simulate.GenerateMixed},
	}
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
		{"The mean gain", "Above 0", func(_ generator, all scores) (string, bool) {
			return fmt.Sprintf("%+.2f", 100*all.meanGain()), all.meanGain() > 0
		}},
		{"The mean extra load", "", func(_ generator, all scores) (string, bool) {
			return fmt.Sprintf("%+.1f%%", 100*all.mean(func(s score) float64 { return s.extraLoad })), true
		}},
	}
}

func TestScoreboard(t *testing.T) {
	if *worlds < 1 {
		t.Skip("slow, and differs from run to run: run make scoreboard")
	}
	var chosen []generator
	for name := range strings.SplitSeq(*generators, ",") {
		i := slices.IndexFunc(allGenerators(), func(g generator) bool { return g.name == name })
		require.GreaterOrEqual(t, i, 0, "no generator is named %q: choose from clients, servers, pools and mixed", name)
		chosen = append(chosen, allGenerators()[i])
	}
	if *worlds == 1 {
		for _, g := range chosen {
			w := g.generate(*firstSeed)
			fmt.Printf("%v\n\n%v\n", w, simulate.Run(t, w, defaultsFor(w)))
		}
		return
	}

	header, csv := []string{fmt.Sprint("From seed ", *firstSeed), "Target"}, []byte("generator,seed,gain,route_loss,extra_load\n")
	var rows [][]string
	for _, row := range scoreRows() {
		rows = append(rows, []string{row.name, row.target})
	}
	var misses []string
	for _, g := range chosen {
		all := g.play(t, *firstSeed, *worlds)
		fmt.Printf("Harmed %s:\n%s\n", g.name, cmp.Or(all.harmed(), "  none\n"))
		header = append(header, g.name)
		for i, row := range scoreRows() {
			cell, met := row.judge(g, all)
			if !met {
				misses, cell = append(misses, g.name+": "+row.name), cell+", missed"
			}
			rows[i] = append(rows[i], cell)
		}
		for _, s := range all {
			csv = fmt.Appendf(csv, "%s,%d,%.4f,%.4f,%.4f\n", g.name, s.seed, s.gain, s.routeLoss, s.extraLoad)
		}
	}
	fmt.Println(report.Table(header, rows...))
	if *scoresFile != "" {
		require.NoError(t, os.WriteFile(*scoresFile, csv, 0o644))
	}
	if len(misses) > 0 {
		t.Errorf("targets missed:\n%s", strings.Join(misses, "\n"))
	}
}

// A design that harms one world in a hundred harms more than three of them once in fifty tries.
func TestAHundredWorldsOfEachKindKeepToTheScoreboard(t *testing.T) {
	const n, mostByChance = 100, 3
	for _, g := range allGenerators() {
		all := g.play(t, 0, n)
		assert.LessOrEqual(t, all.count(score.lost), mostByChance, "%s:\n%s", g.name, all.harmed())
		assert.LessOrEqual(t, all.count(score.lostRoute), mostByChance, "%s:\n%s", g.name, all.harmed())
		assert.Less(t, all.worstLoss(), worstLoss, "%s:\n%s", g.name, all.harmed())
		assert.Positive(t, all.meanGain(), g.name)
	}
}
