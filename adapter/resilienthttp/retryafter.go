package resilienthttp

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// RetryAfter is a DelayGenerator, for a retry or a waiter, that waits as long as the
// response's Retry-After header asks, in seconds or until a date on the pipeline's clock. For
// an error it reads the hint, as [outcome.RetryAfter] does.
//
// It returns false, so that the backoff applies, if the header is missing or
// malformed or its date has passed. It sets no limit: a [Transport] does.
func RetryAfter(a predicate.Arguments[*http.Response]) (time.Duration, bool) {
	if a.Outcome.Err != nil || a.Outcome.Value == nil {
		return outcome.RetryAfter(a.Outcome.Err)
	}
	return retryAfter(a.Context, a.Outcome.Value.Header)
}

// retryAfter follows RFC 9110, section 10.2.3.
func retryAfter(ctx context.Context, h http.Header) (time.Duration, bool) {
	values := h["Retry-After"]
	if len(values) == 0 {
		return 0, false
	}
	text := strings.TrimSpace(values[0])
	if text != "" && strings.Trim(text, "0123456789") == "" {
		seconds, err := strconv.ParseInt(text, 10, 64)
		if err != nil || seconds > int64(math.MaxInt64/time.Second) {
			return math.MaxInt64, true
		}
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	// A date in the past more likely means a wrong clock than "at once".
	wait := date.Sub(pipeline.From(ctx).Clock().Now())
	return max(wait, 0), wait > 0
}
