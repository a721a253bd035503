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

// table returns the results as a Markdown table that also reads well as plain text.
func table(results ...Result) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 1, ' ', 0)
	row := func(cells ...any) {
		for _, cell := range cells {
			fmt.Fprintf(w, "| %v\t", cell)
		}
		fmt.Fprintln(w, "|")
	}
	header := []any{"Client", "Requests", "Served", "Rejected", "Goodput/s", "p50", "p99", "Calls/request", "Recovery"}
	row(header...)
	row(slices.Repeat([]any{"---"}, len(header))...)
	for _, r := range results {
		name := strings.ReplaceAll(strings.Join(strings.Fields(r.Name), " "), "|", `\|`)
		row(name, r.Requests, percent(r.ServedShare()), r.Rejected, fmt.Sprintf("%.1f", r.Goodput),
			r.latency(r.P50), r.latency(r.P99), fmt.Sprintf("%.3g", r.CallsPerRequest()), r.recoveryText())
	}
	_ = w.Flush() // A strings.Builder returns no error.
	return b.String()
}

// percent rounds down, so that a few failures never look like none.
func percent(share float64) string {
	return strconv.FormatFloat(math.Floor(share*10_000+1e-9)/100, 'f', -1, 64) + "%"
}

func (r Result) latency(d time.Duration) string {
	if r.Served == 0 {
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
