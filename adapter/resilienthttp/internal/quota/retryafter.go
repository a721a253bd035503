package quota

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// StatusOverloaded is the status with which Anthropic and others refuse a request for want of capacity.
const StatusOverloaded = 529

// Refused reports whether resp turns a request away for now. GitHub says so with a 403.
func Refused(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, StatusOverloaded:
		return true
	case http.StatusForbidden:
		_, asked := Wait(context.Background(), resp)
		return asked
	}
	return false
}

// Wait returns the pause that resp asks for: its Retry-After, or else the time until the empty
// quotas of a 429 or a 403 allow another request.
func Wait(ctx context.Context, resp *http.Response) (wait time.Duration, ok bool) {
	wait, ok = RetryAfter(ctx, resp.Header)
	if ok || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusForbidden {
		return wait, ok
	}
	counted := false
	for _, r := range readQuotas(ctx, resp.Header) {
		counted = counted || r.known
		if r.exhausted() {
			wait = max(wait, r.wait())
		}
	}
	if !counted && resp.StatusCode == http.StatusTooManyRequests { // The status itself says that nothing remains.
		for _, name := range [...]string{"X-Ratelimit-Reset-After", "X-Ratelimit-Reset", "Ratelimit-Reset"} {
			reset, _ := parseReset(ctx, resp.Header, shortValue(resp.Header, name))
			wait = cmp.Or(wait, reset)
		}
	}
	return wait, wait > 0
}

// RetryAfter reads what RFC 9110 defines in section 10.2.3, and what servers send in its place.
func RetryAfter(ctx context.Context, h http.Header) (time.Duration, bool) {
	for _, name := range [...]string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if wait, ok := decimal(firstValue(h, name), time.Millisecond); ok {
			return wait, true
		}
	}
	text := firstValue(h, "Retry-After")
	if wait, ok := decimal(text, time.Second); ok || text == "" {
		return wait, ok
	}
	date, ok := parseDate(text)
	if !ok {
		return 0, false
	}
	wait := date.Sub(serverTime(ctx, h))
	return max(wait, 0), wait > 0
}

func firstValue(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return strings.TrimSpace(values[0])
	}
	return ""
}

// decimal reads a number of units that has digits and at most a point. A huge one saturates.
func decimal(text string, unit time.Duration) (time.Duration, bool) {
	n, ok := parseNumber(text)
	if !ok {
		return 0, false
	}
	n *= float64(unit)
	if n >= math.MaxInt64 {
		return math.MaxInt64, true
	}
	return time.Duration(math.Round(n)), ok
}

// parseDate reads the three forms of an HTTP date, and the forms that are sent by mistake.
func parseDate(text string) (time.Time, bool) {
	for _, layout := range [...]string{
		http.TimeFormat, time.RFC850, time.ANSIC, "Mon, 02 Jan 2006 15:04:05 UTC", time.RFC1123Z, time.RFC3339,
	} {
		if date, err := time.Parse(layout, text); err == nil {
			return date, true
		}
	}
	return time.Time{}, false
}

// serverTime returns when a response was made, by the clock that set its other dates. Like
// those it is in whole seconds, so that one response gives one wait however often it is read.
func serverTime(ctx context.Context, h http.Header) time.Time {
	if date, ok := parseDate(firstValue(h, "Date")); ok {
		return date
	}
	return pipeline.From(ctx).Clock().Now().Truncate(time.Second)
}
