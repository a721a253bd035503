package resilienthttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

func TestAnErrorNamesTheLastStatus(t *testing.T) {
	limit := timeout.New(timeout.Options[*http.Response]{Timeout: 2 * time.Second}) //nolint:bodyclose // only a type argument
	for name, strategies := range map[string][]strategy{
		"the caller's deadline": nil,
		"a total timeout":       {limit, eagerRetry()},
		"a hedge":               {limit, hedged(resilienthttp.Transient)},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(n int, w http.ResponseWriter, r *http.Request) {
				if n > 1 {
					<-r.Context().Done()
				}
				http.Error(w, "secret", http.StatusServiceUnavailable)
			})
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			_, err := fetch(over(t, s.base, strategies...), get(t, s.url).WithContext(ctx))
			require.ErrorIs(t, err, context.DeadlineExceeded, name)
			require.ErrorContains(t, err, "status 503 Service Unavailable", name)
			assert.ErrorAs(t, err, new(*resilienthttp.StatusError), name)
		})
	}
}

func TestEventsTellAFailedStatusFromAnAnswer(t *testing.T) {
	for status, failed := range map[int]bool{200: false, 304: false, 404: false, 408: true, 429: true, 501: true, 503: true} {
		var last telemetry.Event
		listener := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) { last = e })
		base := baseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: status}, nil })
		transport := newTransport(t, options{Base: base, Standard: quickStack(), Listeners: []telemetry.Listener{listener}}) //nolint:bodyclose // only a type argument
		mustFetch(t, transport, get(t, "http://service.test"))
		require.Equal(t, telemetry.PipelineExecuted, last.Name)
		e, ok := errors.AsType[*resilienthttp.StatusError](last.Err)
		assert.Equal(t, failed, ok && e.StatusCode == status, status)
	}
}

func TestAHookThatReadsAStalledBodyEndsWithTheTotalTimeout(t *testing.T) {
	for _, attemptTimeout := range []time.Duration{0, 100 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(_ int, w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(http.StatusTooManyRequests)
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})
			stack := resilienthttp.StandardDefaults() //nolint:bodyclose // only a type argument
			stack.TotalTimeout, stack.AttemptTimeout = 500*time.Millisecond, attemptTimeout
			var readErr error
			stack.Retry.DelayGenerator = func(a arguments) (time.Duration, bool) {
				_, readErr = io.ReadAll(a.Outcome.Value.Body)
				return 0, false
			}
			start := time.Now()
			_, err := fetch(newTransport(t, options{Base: s.base, Standard: &stack}), get(t, s.url))
			assert.Equal(t, 500*time.Millisecond, time.Since(start))
			require.ErrorIs(t, readErr, context.DeadlineExceeded)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, "429")
		})
	}
}

func TestEachSendKnowsItsRequestAndHowManyCameBefore(t *testing.T) {
	var counts, attempts []int
	req := get(t, "http://service.test")
	mustFetch(t, over(t, baseFunc(func(r *http.Request) (*http.Response, error) {
		counts, attempts = append(counts, pipeline.Attempt(r.Context())), append(attempts, pipeline.Attempt(r.Context()))
		assert.Same(t, req, resilienthttp.RequestOf(r.Context()))
		return &http.Response{StatusCode: http.StatusServiceUnavailable}, nil
	}), eagerRetry()), req)
	assert.Equal(t, []int{0, 1, 2}, counts)
	assert.Equal(t, counts, attempts)
	assert.Nil(t, resilienthttp.RequestOf(t.Context()))
}
