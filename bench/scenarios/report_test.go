package scenarios

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/bench/scenarios/internal/report"
	"github.com/holdfast/holdfast/simulate"
)

var docsDir = flag.String("docs", "", "have TestReport and TestScoreboard rewrite scenarios.md and its charts in this `folder`")

// A contender is a row of a table.
type contender struct {
	name   string
	client simulate.Client
}

// contenders has Holdfast first.
func contenders() []contender {
	return []contender{
		{"Holdfast, standard stack", holdfast},
		{"Bare call", simulate.Bare},
		{"cenkalti/backoff", plainRetry},
		{"failsafe-go, ratio breaker", failsafeRatioBreaker},
		{"failsafe-go, budget and breaker", failsafeBudgetBreaker},
		{"failsafe-go, adaptive limiter", failsafeAdaptive},
		{"failsafe-go, budget, breaker and limiter", failsafeAll},
	}
}

// columns are the contenders of the tables that have a row for each scenario.
func columns() []contender {
	return []contender{
		{"Holdfast", holdfast},
		{"Bare call", simulate.Bare},
		{"failsafe-go, limiter", failsafeAdaptive},
		{"failsafe-go, all parts", failsafeAll},
	}
}

func hedgeContenders() []contender {
	return []contender{
		{"Holdfast", holdfastHedge},
		{"Holdfast, 95th percentile over a pool", holdfastQuantileHedge},
		{"failsafe-go", failsafeHedge},
		{"failsafe-go, with a budget", failsafeBudgetHedge},
	}
}

func TestReport(t *testing.T) {
	if *docsDir == "" {
		t.Skip("slow, and rewrites the docs: run make scenarios")
	}
	for _, section := range []struct {
		name  string
		table func(*testing.T) string
		// shown names the scenarios that the page has, if it has only some. Keep those that Holdfast loses.
		shown []string
	}{
		{"scenarios", failureTable, nil},
		{"harm", harmTable, []string{"slower-after-hang", "batch", "hanging-route", "impatient-callers", "fleet-outage", "fleet-freeze"}},
		{"help", helpTable, []string{"surge", "surge-thrashing"}},
		{"servers", serverTable, []string{"server-surge", "server-cold", "server-shrink", "server-priority", "server-slower"}},
		{"mixed", mixedTable, []string{"mixed-overloaded-among-cheap", "mixed-quiet-fleet"}},
		{"endpoints", endpointTable, []string{"endpoints-one-fails", "endpoints-one-slow"}},
		{"beyond", beyondTable, nil},
	} {
		text := section.table(t)
		fmt.Print("\n", text)
		if section.shown != nil {
			var err error
			text, err = report.Select(text, section.shown...)
			require.NoError(t, err)
		}
		rewriteSection(t, section.name, text)
	}
	fmt.Print("\n", hedgingTable(t))
	for _, name := range []string{"stall", "surge-cancelled"} {
		chart := simulate.Chart(measureColumns(t, scenario(t, name))...)
		require.NoError(t, os.WriteFile(filepath.Join(*docsDir, name+".svg"), []byte(chart), 0o644))
	}
}

// rewriteSection puts text between the named markers of scenarios.md.
func rewriteSection(t *testing.T, name, text string) {
	path := filepath.Join(*docsDir, "scenarios.md")
	old, err := os.ReadFile(path)
	require.NoError(t, err)
	page, err := report.Replace(string(old), name, text)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
}

func measureColumns(t *testing.T, w simulate.World) (results []simulate.Result) {
	for _, c := range columns() {
		results = append(results, simulate.Measure(t, w, c.name, c.client))
	}
	return results
}

// A scenarioRow shows one figure of a scenario for each of the columns.
type scenarioRow struct {
	name, target string
	figure       func(simulate.Result) string
}

func scenarioTable(t *testing.T, rows []scenarioRow) string {
	header := []string{"Scenario", "Target"}
	for _, c := range columns() {
		header = append(header, c.name)
	}
	var cells [][]string
	for _, row := range rows {
		line := []string{"`" + row.name + "`", row.target}
		for _, r := range measureColumns(t, scenario(t, row.name)) {
			line = append(line, row.figure(r))
		}
		cells = append(cells, line)
	}
	return report.Table(header, cells...)
}

func harmTable(t *testing.T) string {
	served := func(f simulate.Filter) func(simulate.Result) string {
		return func(r simulate.Result) string {
			f.From = r.World.MeasureFrom
			return formatShare(r.Select(f).ServedShare())
		}
	}
	recovery := func(r simulate.Result) string {
		if !r.Recovered {
			return formatRecovery(never)
		}
		return formatRecovery(r.Recovery)
	}
	return scenarioTable(t, []scenarioRow{
		{"slower-after-hang", "99% served", served(simulate.Filter{})},
		{"batch", "At most 32 fail", func(r simulate.Result) string { return fmt.Sprint(failed(r)) }},
		{"hanging-route", "98% of the rest served", served(simulate.Filter{Spared: true})},
		{"impatient-callers", "99% of the patient served", served(simulate.Filter{Callers: "patient"})},
		{"black-hole", "Recovers in 2 s", recovery},
		{"slow-from-the-start", "All served", served(simulate.Filter{})},
		{"fleet-outage", "2.2 calls per request", func(r simulate.Result) string { return fmt.Sprintf("%.2f", callsDuringFault(r)) }},
		{"fleet-freeze", "Recovers in 1.5 times bare", recovery},
	})
}

func helpTable(t *testing.T) string {
	var rows []scenarioRow
	for _, c := range overloadCases() {
		rows = append(rows, scenarioRow{c.name, formatShare(c.target) + ", 320 ms", func(r simulate.Result) string {
			if r.Served == 0 {
				return formatShare(shareOfCapacity(r))
			}
			return fmt.Sprintf("%s, %d ms", formatShare(shareOfCapacity(r)), r.P50.Milliseconds())
		}})
	}
	return scenarioTable(t, rows)
}

func failureTable(t *testing.T) string {
	var rows [][]string
	for _, c := range contenders() {
		alone, _ := stall(t, c.client)
		together, _ := stall(t, c.client, clients(100))
		alive, calls := deadShard(t, c.client)
		rows = append(rows, []string{
			c.name,
			fmt.Sprintf("%.3g / %.3g", outage(t, c.client), outage(t, c.client, layers(3))),
			fmt.Sprintf("%s / %s / %s", formatShare(noise(t, c.client, 0.05)),
				formatShare(noise(t, c.client, 0.05, rate(1))), formatShare(noise(t, c.client, 0.3))),
			fmt.Sprint(blip(t, c.client)),
			formatRecovery(alone) + " / " + formatRecovery(together),
			formatShare(overload(t, c.client, 2)),
			fmt.Sprintf("%s, %.2f", formatShare(alive), calls),
		})
	}
	return report.Table([]string{
		"Client", "Outage, 1 / 3 layers", "Noise, 5% / 5% at 1/s / 30%", "Blip", "Stall, 1 / 100 clients", "Overload", "Dead shard",
	}, rows...)
}

// hedgingTable has clients that send up to two hedges, 11 ms apart or at the 95th percentile.
func hedgingTable(t *testing.T) string {
	var rows [][]string
	for _, c := range hedgeContenders() {
		p999, extra := hedging(t, c.client, 0.02)
		_, allSlow := hedging(t, c.client, 1)
		rows = append(rows, []string{c.name, fmt.Sprintf("%d ms", p999.Milliseconds()), formatShare(extra), formatShare(allSlow)})
	}
	return report.Table([]string{"Client", "p99.9, 2% slow", "Extra calls, 2% slow", "Extra calls, all slow"}, rows...)
}

// beyondTable has variations that are hard for the defaults.
func beyondTable(t *testing.T) string {
	calls := func(n float64) string { return fmt.Sprintf("%.2f calls per request", n) }
	// These overloads differ too much from run to run for one figure.
	kept := func(times float64, changes ...change) string {
		shares := make([]float64, 5)
		for i := range shares {
			shares[i] = 100 * overload(t, holdfast, times, with(changes...), func(w *simulate.World) { w.Seed = uint64(i) })
		}
		return fmt.Sprintf("%.0f to %.0f%% of capacity", slices.Min(shares), slices.Max(shares))
	}
	recovered, _ := stall(t, holdfast, clients(100), poisson)
	backlog := measure(t, holdfastTransport(false), enlarged(scenario(t, "mixed-cron"), 10))
	briefOutage := measure(t, holdfast, scale{1, 0.1}.apply(scenario(t, "endpoints-outage")))
	return report.Table([]string{"Scenario", "What differs", "Holdfast"},
		[]string{"Outage", "It lasts 1 s", calls(outage(t, holdfast, faultFor(second)))},
		[]string{"Outage", "10 requests a second", calls(outage(t, holdfast, rate(10)))},
		[]string{"Outage", "Five endpoints, for 3 s", calls(duringFault(briefOutage).CallsPerRequest())},
		[]string{"Stall", "100 clients, Poisson arrivals", formatRecovery(recovered) + " to recover"},
		[]string{"Overload", "10 clients", kept(2, clients(10))},
		[]string{"Overload", "100 clients, four times capacity", kept(4, clients(100), poisson)},
		[]string{"Overload", "Exponential service times, callers' deadlines of 200 ms", kept(2, deadline(200*ms), exponential)},
		[]string{"Overload", "Callers' deadlines of 200 ms", kept(2, deadline(200*ms), attemptLimit(10*second))},
		[]string{"Bursts", "The backlog outgrows `MaxQueue`", formatShare(leastServed(simulate.Filter{})(backlog)) + " served"},
	)
}
