package scenarios

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/bench/scenarios/internal/report"
	"github.com/holdfast/holdfast/simulate"
)

// A mixedCase is a row of the table of mixed traffic. Its figure must be at least its target.
type mixedCase struct {
	name, of string
	target   float64
	figure   func(simulate.Result) float64
	// clientOnly marks a row about retries or pools, which a server's middleware does not have.
	clientOnly bool
	// holdsTo, unless 0, marks a row that misses its target at ten times its size. It is the multiple that holds.
	holdsTo float64
}

const realTrace = "real-trace"

func mixedCases() []mixedCase {
	all := leastServed(simulate.Filter{})
	route := func(name string) simulate.Filter { return simulate.Filter{Route: name} }
	return []mixedCase{
		{name: "slow-after-quick", of: "all", target: 0.99, figure: all},
		{name: "long-polls", of: "all", target: 0.99, figure: all},
		{name: "abandoned-polls", of: "the quick", target: 0.99, figure: leastServed(route("quick"))},
		{name: "streams", of: "all", target: 0.999, figure: all},
		{name: "cheap-beside-overloaded", of: "the cheap, and of health checks", target: 0.99, figure: leastServed(route("cheap"), route("health"))},
		{name: "overloaded-among-cheap", of: "the costly route's capacity", target: 0.8, figure: shareOfCostlyCapacity},
		{name: "cron", of: "all", target: 0.99, figure: all, holdsTo: 4}, // A larger backlog outgrows MaxQueue.
		{name: realTrace, of: "all", target: 0.99, figure: all},
		{name: "quick-poison", of: "the good", target: 0.99, figure: leastServed(route("good"))},
		{name: "costly-poison", of: "the good", target: 0.98, figure: leastServed(route("good"))},
		{name: "tenant-quota", of: "the quiet tenant's", target: 0.99, figure: leastServed(simulate.Filter{Callers: "quiet"})},
		{name: "quiet-fleet", of: "all", target: 0.85, figure: all, clientOnly: true},
		{name: "like-replicas", of: "an even share, and 150% at most", target: 0.5, figure: evenness, clientOnly: true},
	}
}

// leastServed returns the figure for the part of a run that was served worst.
func leastServed(parts ...simulate.Filter) func(simulate.Result) float64 {
	return func(r simulate.Result) float64 {
		least := 1.0
		for _, f := range parts {
			f.From = r.World.MeasureFrom
			least = min(least, r.Select(f).ServedShare())
		}
		return least
	}
}

func shareOfCostlyCapacity(r simulate.Result) float64 {
	costly := r.World.Routes[1]
	capacity := simulate.Server{Workers: costly.Workers, Latency: costly.Latency}.Capacity()
	return r.Select(simulate.Filter{From: r.World.MeasureFrom, Route: costly.Name}).Goodput / capacity
}

// evenness is 1 less how far an endpoint's calls were from an even share, at most. It looks at short spans,
// since replicas that are starved in turn come out even in the end.
func evenness(r simulate.Result) float64 {
	const span = 20 * second
	worst := 0.0
	for f := (simulate.Filter{To: span}); f.To <= r.World.Duration; f.From, f.To = f.To, f.To+span {
		even := float64(r.Select(f).Calls) / float64(len(r.World.Endpoints))
		for _, e := range r.World.Endpoints {
			calls := r.Select(simulate.Filter{From: f.From, To: f.To, Endpoint: e.Name}).Calls
			worst = max(worst, math.Abs(float64(calls)/even-1))
		}
	}
	return max(1-worst, 0)
}

// world returns false for the real trace if that is not at hand.
func (c mixedCase) world(t *testing.T) (simulate.World, bool) {
	if c.name != realTrace {
		return scenario(t, "mixed-"+c.name), true
	}
	dir := os.Getenv("HOLDFAST_TRACES")
	if dir == "" {
		return simulate.World{}, false
	}
	trace := readAzureTrace(t, filepath.Join(dir, "azure-llm-code.csv"))
	return simulate.World{
		Name: realTrace, Duration: trace[len(trace)-1].At + second, AttemptTimeout: 2 * time.Minute,
		Server:  simulate.Server{Workers: 16, Latency: simulate.Latency{Mean: second}},
		Routes:  []simulate.Route{{Name: "completions"}},
		Callers: []simulate.Callers{{Route: "completions", Trace: trace, CancelAfter: 2 * time.Minute}},
	}, true
}

// readAzureTrace reads AzureLLMInferenceTrace_code.csv of github.com/Azure/AzurePublicDataset, which Microsoft
// publishes under CC BY 4.0. See Patel, Choukse, Zhang, Shah, Goiri, Maleki and Bianchini, "Splitwise: Efficient
// generative LLM inference using phase splitting", ISCA 2024. It has no durations, so they are made from its tokens.
func readAzureTrace(t *testing.T, path string) []simulate.Arrival {
	const perCall, perContextToken, perGeneratedToken = 300 * ms, ms / 10, 40 * ms
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	require.NoError(t, err)
	require.NotEmpty(t, rows)
	require.Equal(t, []string{"TIMESTAMP", "ContextTokens", "GeneratedTokens"}, rows[0])
	tokens := func(text string, each time.Duration) time.Duration {
		n, err := strconv.Atoi(text)
		require.NoError(t, err)
		return time.Duration(n) * each
	}
	timed := bytes.NewBufferString("time,duration\n")
	for _, row := range rows[1:] {
		fmt.Fprintf(timed, "%s,%v\n", row[0], perCall+tokens(row[1], perContextToken)+tokens(row[2], perGeneratedToken))
	}
	trace, err := simulate.ReadTrace(timed)
	require.NoError(t, err)
	return trace
}

// A front is one way in which Holdfast meets the calls of a world.
type front struct {
	name   string
	client simulate.Client
	world  simulate.World
}

func (c mixedCase) fronts(w simulate.World) []front {
	fronts := []front{{"transport", holdfastTransport(false), w}}
	if hasStreams(w) {
		fronts = append(fronts, front{"transport with HoldPermits", holdfastTransport(true), w})
	}
	if len(w.Endpoints) > 0 {
		alike := w
		alike.Routes = slices.Clone(w.Routes)
		for i := range alike.Routes {
			alike.Routes[i].Path = "/orders"
		}
		fronts = append(fronts, front{"transport with one path", holdfastTransport(false), alike})
	}
	if c.clientOnly {
		return fronts
	}
	deaf := w
	deaf.Server.IgnoresContext = true
	return append(fronts, front{"middleware", holdfastMiddleware, w}, front{"middleware whose handlers run on", holdfastMiddleware, deaf})
}

// figures returns the row's figure for each of some seeds, since a design may fail only on a few.
func (c mixedCase) figures(t *testing.T, f front, seeds int) (figures []float64) {
	for range seeds {
		figures = append(figures, c.figure(measure(t, f.client, f.world)))
		f.world.Seed++
	}
	return figures
}

const mixedSeeds = 3

// A row must hold at its own size and at ten times that. A trace has only its own, and -short has one seed.
func TestMixedTraffic(t *testing.T) {
	t.Parallel()
	for _, c := range mixedCases() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w, ok := c.world(t)
			if !ok {
				t.Skip("the trace is not part of the project: run make traces")
			}
			if testing.Short() {
				c.check(t, w, 1)
				return
			}
			t.Run("given", func(t *testing.T) { c.check(t, w, mixedSeeds) })
			if *large && c.name != realTrace {
				t.Run("large", func(t *testing.T) { c.check(t, enlarged(w, cmp.Or(c.holdsTo, 10)), 1) })
			}
		})
	}
}

func enlarged(w simulate.World, times float64) simulate.World {
	return w.Scaled(times*w.Rate(), cmp.Or(w.Routes[0].Latency.Mean, w.Server.Latency.Mean))
}

func (c mixedCase) check(t *testing.T, w simulate.World, seeds int) {
	for _, f := range c.fronts(w) {
		if testing.Short() && f.name != "transport" && f.name != "middleware" {
			continue
		}
		figures := c.figures(t, f, seeds)
		if slices.Min(figures) < c.target {
			t.Errorf("%s: %s, and the target is %s of %s", f.name, formatRange(figures), formatShare(c.target), c.of)
		} else {
			t.Logf("%s: %s", f.name, formatRange(figures))
		}
	}
}

func formatRange(shares []float64) string {
	if len(shares) == 0 {
		return ""
	}
	return strings.Join(slices.Compact([]string{formatShare(slices.Min(shares)), formatShare(slices.Max(shares))}), " to ")
}

func TestALoneClientRetriesItsFirstTimeout(t *testing.T) {
	w := scenario(t, "mixed-quiet-fleet", clients(1), func(w *simulate.World) {
		w.Callers[0] = simulate.Callers{Route: "orders", Trace: []simulate.Arrival{{At: 0}}}
		w.Faults = []simulate.Fault{{Kind: simulate.Hang, For: w.AttemptTimeout / 2}}
	})
	r := measure(t, holdfastTransport(false), w)
	assert.Equal(t, []int{1, 1, 2}, []int{r.Requests, r.Served, r.Calls})
}

// mixedTable has the range of figures for each kind of front. It leaves out the real trace, which may not be at hand.
func mixedTable(t *testing.T) string {
	var rows [][]string
	for _, c := range slices.DeleteFunc(mixedCases(), func(c mixedCase) bool { return c.name == realTrace }) {
		w, _ := c.world(t)
		row := []string{"`" + w.Name + "`", formatShare(c.target) + " of " + c.of}
		for _, kind := range []string{"transport", "middleware"} {
			var figures []float64
			for _, f := range c.fronts(w) {
				if strings.HasPrefix(f.name, kind) {
					figures = append(figures, c.figures(t, f, mixedSeeds)...)
				}
			}
			row = append(row, formatRange(figures))
		}
		rows = append(rows, append(row, formatRange(c.figures(t, front{client: simulate.Bare, world: w}, mixedSeeds))))
	}
	return report.Table([]string{"Scenario", "Target", "Transport", "Middleware", "Bare call"}, rows...)
}
