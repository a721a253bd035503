package admin

import (
	"fmt"
	"math"
	"strings"

	"github.com/holdfast/holdfast/internal/options"
)

// These are the units of the viewBox in page.html.
const (
	chartHeight = 30
	barPitch    = 4
	barWidth    = 3
)

// chart draws one figure over time. Figures do not share a chart, so that no reader depends on colour.
type chart struct {
	Class, Label, Value, Detail string
	// Path draws the bars, in SVG.
	Path string
}

// Charts returns the counts, on one scale so that they can be compared, and then the latency.
func (v *historyView) Charts() []chart {
	var most, slowest int64
	for _, each := range v.Intervals {
		most = max(most, each.Succeeded, each.Failed, each.Refused, each.WouldRefuse, each.Retries)
		slowest = max(slowest, int64(each.Mean))
	}
	counts := func(class, label string, of func(interval) int64) chart {
		return chart{Class: class, Label: label, Value: options.Count(of(v.Total)), Path: bars(v.Intervals, of, most)}
	}
	list := []chart{
		counts("succeeded", "Succeeded", func(i interval) int64 { return i.Succeeded - i.Replaced - i.RanOut }),
		counts("failed", "Failed", func(i interval) int64 { return i.Failed }),
		counts("refused", "Refused", func(i interval) int64 { return i.Refused }),
	}
	if v.Total.Canceled > 0 {
		list[1].Detail = "and " + options.Count(v.Total.Canceled) + " canceled"
	}
	if v.Total.Replaced > 0 {
		list = append(list, counts("refused", "Fallback or stale", func(i interval) int64 { return i.Replaced }))
	}
	if v.Total.RanOut > 0 {
		list = append(list, counts("refused", "Out of retries", func(i interval) int64 { return i.RanOut }))
	}
	if v.Total.WouldRefuse > 0 {
		list = append(list, counts("plain", "Would refuse", func(i interval) int64 { return i.WouldRefuse }))
	}
	latency := chart{Class: "plain", Label: "Latency", Value: "none"}
	if v.Total.Succeeded+v.Total.Failed > 0 {
		latency.Value, latency.Detail = formatDuration(v.Total.Mean), "(max "+formatDuration(v.Total.Longest)+")"
		latency.Path = bars(v.Intervals, func(i interval) int64 { return int64(i.Mean) }, slowest)
	}
	return append(list, counts("plain", "Retries", func(i interval) int64 { return i.Retries }), latency)
}

func bars(intervals []interval, of func(interval) int64, most int64) string {
	var path strings.Builder
	for i, each := range intervals {
		if value := of(each); value > 0 {
			// A minimum height keeps one failure among thousands of calls visible.
			height := max(2, int(math.Round(chartHeight*float64(value)/float64(most))))
			fmt.Fprintf(&path, "M%d %dv-%dh%dv%dz", i*barPitch, chartHeight, height, barWidth, height)
		}
	}
	return path.String()
}
