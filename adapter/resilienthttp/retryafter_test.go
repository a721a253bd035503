package resilienthttp_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
)

const noRetry time.Duration = -1

// waitAfter returns how long the transport waits after a 503 with the header.
func waitAfter(t *testing.T, header string, opts options) (wait time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(n int, w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", header)
			failing(1)(n, w, r)
		})
		opts.Base = s.base
		start := time.Now()
		text := mustFetch(t, newTransport(t, opts), get(t, s.url))
		if wait = time.Since(start); text == "busy" && wait == 0 {
			wait = noRetry
		}
	})
	return wait
}

func TestRetryAfterIsHonouredUpToTheLimit(t *testing.T) {
	const backoff = 100 * time.Millisecond
	stack := standard.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
	stack.Retry.UseJitter, stack.TotalTimeout = false, 0
	for header, want := range map[string]time.Duration{ // a bubble starts at midnight, 1 January 2000
		"2": 2 * time.Second, "0": backoff, "0.01": backoff, "2.5": 2500 * time.Millisecond, "30": 30 * time.Second,
		"Sat, 01 Jan 2000 00:00:05 GMT":    5 * time.Second,
		"Saturday, 01-Jan-00 00:00:05 GMT": 5 * time.Second,
		"Sat Jan  1 00:00:05 2000":         5 * time.Second,
		"Sat, 01 Jan 2000 00:00:05 UTC":    5 * time.Second,
		"Sat, 01 Jan 2000 01:00:05 +0100":  5 * time.Second,
		"2000-01-01T00:00:05Z":             5 * time.Second,
		"Fri, 31 Dec 1999 23:00:00 GMT":    backoff,
		"Fri, 31 Dec 9999 23:00:00 GMT":    noRetry,
		"-5":                               backoff, "+5": backoff, "1.5.1": backoff, ".": backoff, "1e3": backoff, "NaN": backoff, "soon": backoff, "": backoff,
		"31": noRetry, "3600": noRetry, "10000000000": noRetry, "99999999999999999999999": noRetry,
	} {
		assert.Equal(t, want, waitAfter(t, header, options{Standard: &stack}), header)
	}
	assert.InDelta(t, 2.2, waitAfter(t, "2", options{}).Seconds(), 0.2)
	assert.Equal(t, time.Minute, waitAfter(t, "60", options{Standard: &stack, MaxRetryAfter: time.Minute}))
	assert.Equal(t, 30*time.Second, stack.Retry.MaxRetryAfter, "the user's options are unchanged")
}

func TestOwnGeneratorOnlyLengthensTheServersWait(t *testing.T) {
	stack := standard.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
	stack.Retry.UseJitter = false
	stack.Retry.DelayGenerator = func(arguments) (time.Duration, bool) { return 3 * time.Second, true }
	assert.Equal(t, 3*time.Second, waitAfter(t, "2", options{Standard: &stack}))
	assert.Equal(t, 4*time.Second, waitAfter(t, "4", options{Standard: &stack}))
}

func TestLongRetryAfterStopsAnyRetry(t *testing.T) {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, eagerRetry())) //nolint:bodyclose // only a type argument
	assert.Equal(t, noRetry, waitAfter(t, "3600", options{Pipeline: p}))
}

func TestRetryAfterReadsThePipelinesClock(t *testing.T) {
	clock := clockwork.NewFakeClockAt(time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC))
	resp := &http.Response{Header: http.Header{"Retry-After": {clock.Now().Add(time.Minute).Format(http.TimeFormat)}}}
	p := pipeline.Must(pipeline.New[time.Duration](pipeline.Options{Clock: clock}))
	wait, err := p.Execute(t.Context(), func(ctx context.Context) (time.Duration, error) {
		wait, _ := resilienthttp.RetryAfter(arguments{Context: pipeline.From(ctx), Outcome: outcome.Of(resp, nil)}) //nolint:bodyclose // only a type argument
		return wait, nil
	})
	require.NoError(t, err)
	assert.Equal(t, time.Minute, wait)
}

func TestHintsAreReadAsServersSendThem(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		1500 * time.Millisecond:   {"Retry-After-Ms": {"1500"}, "Retry-After": {"2"}},
		250500 * time.Microsecond: {"X-Ms-Retry-After-Ms": {"250.5"}},
		2 * time.Second:           {"Retry-After-Ms": {"soon"}, "Retry-After": {" 2 "}},
		3 * time.Second:           {"Date": {"Fri, 31 Dec 1999 23:59:00 GMT"}, "Retry-After": {"Fri, 31 Dec 1999 23:59:03 GMT"}},
		4 * time.Second:           {"Date": {"Tue, 01 Jan 2999 00:01:00 GMT"}, "Retry-After": {"Tue, 01 Jan 2999 00:01:04 GMT"}},
	} {
		wait, ok := resilienthttp.RetryAfter(arguments{Outcome: outcome.Of(&http.Response{Header: header}, nil)}) //nolint:bodyclose // only a type argument
		assert.True(t, ok, header)
		assert.Equal(t, want, wait, header)
	}
}

func TestAHintOfZeroDoesNotUseUpTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := inMemory(t, func(n int, w http.ResponseWriter, r *http.Request) {
			if time.Since(start) < 200*time.Millisecond {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			failing(0)(n, w, r)
		})
		assert.Equal(t, "ok", mustFetch(t, over(t, s.base), get(t, s.url)))
	})
}

func TestHintedClientsDoNotReturnInStep(t *testing.T) {
	tenths := map[time.Duration]bool{}
	for range 100 {
		tenths[waitAfter(t, "2", options{}).Truncate(100*time.Millisecond)/time.Millisecond] = true
	}
	assert.Equal(t, map[time.Duration]bool{2000: true, 2100: true, 2200: true, 2300: true}, tenths)
}

//nolint:bodyclose // only type arguments
func TestHedgeWaitsForTheServersPauseIfTheCallerHasTime(t *testing.T) {
	opts := hedge.Defaults[*http.Response]()
	opts.ShouldHandle = resilienthttp.Transient
	hedged := options{Pipeline: pipelineOf(hedge.New(opts))}
	assert.Equal(t, 5*time.Second, waitAfter(t, "5", hedged))

	limit := timeout.New(timeout.Options[*http.Response]{Timeout: 3 * time.Second})
	hedged.Pipeline = pipelineOf(limit, hedge.New(opts))
	assert.Equal(t, noRetry, waitAfter(t, "5", hedged))
}
