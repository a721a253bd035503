package admin

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

// String gives n with the few digits that a person needs.
func (n number) String() string {
	if f := math.Abs(float64(n)); f < 1e15 && (f >= 100 || f == math.Trunc(f)) {
		return options.Count(int64(math.Round(float64(n))))
	}
	return strconv.FormatFloat(float64(n), 'g', 3, 64)
}

// reading is a figure in words, such as "next probe" and "5s".
type reading struct{ Name, Value string }

const fullShare = 100

// formatReading returns nil for a figure that tells a reader nothing.
func formatReading(r readingView) *reading {
	name, value := r.Name, r.Value.String()
	for suffix, unit := range map[string]time.Duration{"_seconds": time.Second, "_ms": time.Millisecond} {
		nanoseconds := float64(r.Value) * float64(unit)
		if short, ok := strings.CutSuffix(r.Name, suffix); ok && nanoseconds >= 0 && nanoseconds < math.MaxInt64 {
			name, value = short, formatDuration(time.Duration(nanoseconds))
		}
	}
	if short, ok := strings.CutSuffix(name, "_percent"); ok {
		name, value = short, value+"%"
	}
	switch { // Beside an endpoint's traffic, "share" would read as the same thing.
	case r.Name == "share_percent" && r.Value == fullShare:
		return nil
	case r.Name == "share_percent":
		name = "weight cut to"
	}
	return &reading{strings.ReplaceAll(name, "_", " "), value}
}

const (
	day      = 24 * time.Hour
	manyDays = 4 * day // Nobody can read more hours than that.
)

// formatDuration keeps about three digits, and leaves out the "0s" of "5m0s".
func formatDuration(d time.Duration) string {
	unit := time.Nanosecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	if d >= time.Minute {
		unit = time.Second
	}
	text := d.Round(unit).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// formatLeft is for reading alone. A form sends back what [formatSeconds] gives, which can be parsed.
func formatLeft(d time.Duration) string {
	if d >= manyDays {
		return options.Count(int64(d.Round(day)/day)) + " days"
	}
	return formatSeconds(d)
}

func formatSeconds(d time.Duration) string { return formatDuration(d.Round(time.Second)) }

func formatBounds(b inspect.Bounds) string {
	calls, took := "No limit on calls", "no limit on time"
	if b.Calls > 0 {
		calls = "At most " + options.Plural(b.Calls, "call", "calls")
	}
	if b.Time > 0 {
		took = "within " + formatDuration(b.Time)
	}
	return calls + ", " + took
}
