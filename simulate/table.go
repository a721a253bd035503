package simulate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// markdown returns a table that also reads well as plain text. The first row is its header.
func markdown(rows [][]any) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 1, ' ', 0)
	for _, row := range slices.Insert(rows, 1, slices.Repeat([]any{"---"}, len(rows[0]))) {
		for _, cell := range row {
			fmt.Fprintf(w, "| %s\t", strings.ReplaceAll(strings.Join(strings.Fields(fmt.Sprint(cell)), " "), "|", `\|`))
		}
		fmt.Fprintln(w, "|")
	}
	_ = w.Flush() // A strings.Builder returns no error.
	return b.String()
}

func table(results ...Result) string {
	rows := [][]any{{"Client", "Requests", "Served", "Rejected", "Goodput/s", "p50", "p99", "Calls/request", "Recovery"}}
	for _, r := range results {
		rows = append(rows, []any{
			r.Name, r.Requests, percent(r.ServedShare()), r.Rejected, fmt.Sprintf("%.1f", r.Goodput),
			r.latency(r.P50), r.latency(r.P99), fmt.Sprintf("%.3g", r.CallsPerRequest()), r.recoveryText(),
		})
	}
	return markdown(rows)
}

func (r Report) routeTable() string {
	rows := [][]any{{"Route", "Requests", "Served", "Bare served", "Rejected", "p99", "Bare p99", "Calls/request"}}
	for _, route := range r.World.Routes {
		f := Filter{From: r.World.MeasureFrom, Route: route.Name}
		own, bare := r.Select(f), r.Bare.Select(f)
		rows = append(rows, []any{
			route.Name, own.Requests, percent(own.ServedShare()), percent(bare.ServedShare()), own.Rejected,
			own.latency(own.P99), bare.latency(bare.P99), fmt.Sprintf("%.3g", own.CallsPerRequest()),
		})
	}
	return markdown(rows)
}

// percent rounds down, so that a few failures never look like none.
func percent(share float64) string {
	return strconv.FormatFloat(math.Floor(share*10_000+1e-9)/100, 'f', -1, 64) + "%"
}

func (f Figures) latency(d time.Duration) string {
	if f.Served == 0 {
		return "-"
	}
	return rounded(d)
}

func (r Result) recoveryText() string {
	switch {
	case !slices.ContainsFunc(r.World.Faults, func(f Fault) bool { return f.For > 0 }):
		return "-"
	case !r.Recovered:
		return "never"
	}
	return rounded(r.Recovery)
}

// rounded gives three significant digits.
func rounded(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
