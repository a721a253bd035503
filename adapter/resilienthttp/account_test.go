//nolint:bodyclose // It takes type arguments for responses.
package resilienthttp_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/waiter"
)

func TestWaiterPollsWhenTheServerAsks(t *testing.T) {
	for _, seconds := range []int{20, 90} { // The second is above MaxRetryAfter, which is for retries.
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			var polls []time.Duration
			base := baseFunc(func(*http.Request) (*http.Response, error) {
				if polls = append(polls, time.Since(began)); len(polls) > 1 {
					return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
				}
				return &http.Response{StatusCode: http.StatusAccepted, Header: http.Header{"Retry-After": {strconv.Itoa(seconds)}}}, nil
			})
			opts := waiter.Defaults[*http.Response]()
			opts.MaxWait, opts.DelayGenerator = 10*time.Minute, resilienthttp.RetryAfter
			opts.Acceptors = []waiter.Acceptor[*http.Response]{
				{State: waiter.Success, Matcher: predicate.Results(func(r *http.Response) bool { return r.StatusCode == http.StatusOK })},
			}
			mustFetch(t, over(t, base, waiter.New(opts)), get(t, "http://jobs.test/1"))
			assert.Equal(t, []time.Duration{0, time.Duration(seconds) * time.Second}, polls)
		})
	}
}

func TestStrategiesLearnWhatAResponseSaysOfTheHost(t *testing.T) {
	for status, want := range map[int]outcome.Kind{
		200: outcome.KindAnswered, 404: outcome.KindAnswered, 501: outcome.KindAnswered, 500: outcome.KindFailed,
		429: outcome.KindOverloaded, 503: outcome.KindOverloaded, 0: outcome.KindCallerFault,
	} {
		var got outcome.Kind
		note := pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next pipeline.Next[*http.Response]) outcome.Outcome[*http.Response] {
			out := next.Call(ctx)
			got = pipeline.KindOf(ctx, out)
			assert.NotContains(t, fmt.Sprint(ctx), "{")
			return out
		})
		base := baseFunc(func(*http.Request) (*http.Response, error) {
			if status == 0 {
				return nil, &net.DNSError{IsNotFound: true}
			}
			return &http.Response{StatusCode: status}, nil
		})
		_, _ = fetch(over(t, base, note), get(t, "http://host.test"))
		assert.Equal(t, want, got, status)
	}
}

func TestTimeoutShowsThroughAStrategysOwnWrapper(t *testing.T) {
	wrap := pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next pipeline.Next[*http.Response]) outcome.Outcome[*http.Response] {
		return outcome.Outcome[*http.Response]{Err: fmt.Errorf("mine: %w", next.Call(ctx).Err)}
	})
	base := baseFunc(func(*http.Request) (*http.Response, error) { return nil, os.ErrDeadlineExceeded })
	_, err := fetch(over(t, base, wrap), get(t, "http://host.test"))
	assert.True(t, os.IsTimeout(err), err)
}

// The client ends a request in two ways at once, and either may come first.
func TestClientTimeoutIsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got outcome.Kind
		note := pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next pipeline.Next[*http.Response]) outcome.Outcome[*http.Response] {
			out := next.Call(ctx)
			got = pipeline.KindOf(ctx, out)
			return out
		})
		base := baseFunc(func(r *http.Request) (*http.Response, error) {
			<-r.Cancel //nolint:staticcheck // http.Client.Timeout still closes it
			return nil, errors.New("net/http: request canceled")
		})
		client := http.Client{Transport: over(t, base, note), Timeout: time.Second}
		for range 50 {
			_, err := client.Do(get(t, "http://host.test"))
			assert.True(t, os.IsTimeout(err), "%v", err)
			assert.Equal(t, outcome.KindTimedOut, got)
		}
	})
}
