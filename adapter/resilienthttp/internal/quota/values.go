package quota

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxField is the length of the longest header that is read. It bounds the work for a response.
const maxField = 4 << 10

const numberChars = "0123456789."

// No header says whether a reset is a delay or a time, but their sizes are decades apart.
const (
	leastUnixSeconds = 1e9  // in 2001
	leastUnixMillis  = 1e12 // the same instant
	mostUnixMillis   = 1e15 // further off than any Duration reaches
)

var durationUnits = map[string]time.Duration{
	"d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second,
	"ms": time.Millisecond, "us": time.Microsecond, "µs": time.Microsecond, "ns": time.Nanosecond,
}

// shortValue returns the first value of a header, or "" if it is too long.
func shortValue(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 && len(values[0]) > maxField {
		return ""
	}
	return firstValue(h, name)
}

// parseNumber reads digits with at most a point. A huge number is +Inf.
func parseNumber(text string) (float64, bool) {
	if text == "" || strings.Trim(text, numberChars) != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// parseCount reads a number and rounds it down. A huge one saturates.
func parseCount(text string) (int, bool) {
	n, ok := parseNumber(text)
	if n >= math.MaxInt {
		return math.MaxInt, true
	}
	return int(n), ok
}

// parseReset returns the time until a reset, which is 0 if that has passed. It reads a delay in
// seconds or with units, a Unix time in seconds or milliseconds, and a date.
//
// A time is measured from the response's Date, or else on the pipeline's clock.
func parseReset(ctx context.Context, h http.Header, text string) (time.Duration, bool) {
	var at time.Time
	switch n, ok := parseNumber(text); {
	case text == "":
		return 0, false
	case !ok:
		at, ok = parseDate(text)
		if !ok {
			return parseDuration(text)
		}
	case n < leastUnixSeconds:
		return decimal(text, time.Second)
	case n < leastUnixMillis:
		at = time.UnixMilli(int64(math.Round(n * 1000)))
	default:
		at = time.UnixMilli(int64(min(n, mostUnixMillis)))
	}
	return max(at.Sub(serverTime(ctx, h)), 0), true
}

// parseDuration reads a delay such as 6m0s or 20ms. Unlike [time.ParseDuration], it refuses a
// sign and saturates.
func parseDuration(text string) (time.Duration, bool) {
	var total time.Duration
	for text != "" {
		rest := strings.TrimLeft(text, numberChars)
		number := text[:len(text)-len(rest)]
		end := strings.IndexAny(rest, numberChars)
		if end < 0 {
			end = len(rest)
		}
		unit, known := durationUnits[rest[:end]]
		d, ok := decimal(number, unit)
		if !known || !ok {
			return 0, false
		}
		total += min(d, math.MaxInt64-total)
		text = rest[end:]
	}
	return total, true
}
