package resilienthttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// contextOfAnswer returns the context of the response's Request, after closing the body.
func contextOfAnswer(ctx context.Context, t *testing.T, rt http.RoundTripper, url string) context.Context {
	t.Helper()
	resp, err := rt.RoundTrip(get(t, url).WithContext(ctx))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	return resp.Request.Context()
}

func TestAResponseNamesItsEndpointAndFollowsTheCaller(t *testing.T) {
	for _, clones := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, failing(1))
			base := baseFunc(func(r *http.Request) (*http.Response, error) {
				if clones { // as a tracing transport does
					r = r.Clone(r.Context())
				}
				return s.base.RoundTrip(r)
			})
			tenant, reason := pipeline.NewKey[string]("tenant"), errors.New("left")
			caller, stop := context.WithTimeout(tenant.With(t.Context(), "ann"), time.Hour)
			defer stop()
			caller, cancel := context.WithCancelCause(caller)
			ctx := contextOfAnswer(caller, t, serving(t, base, service{Pool: inOrder("http://a.test", "http://b.test")}), "http://users.test")

			time.Sleep(time.Minute)
			assert.Equal(t, "http://b.test", balancer.Chosen(ctx))
			assert.Equal(t, "http://b.test", resilienthttp.HostKey(ctx))
			name, _ := tenant.Get(ctx)
			assert.Equal(t, "ann", name)
			assert.False(t, tenant.Set(ctx, "bob"), "it is in no execution")
			assert.Zero(t, pipeline.Attempt(ctx))
			assert.Nil(t, httptrace.ContextClientTrace(ctx))
			assert.Contains(t, fmt.Sprint(ctx), ".WithAttempt")
			want, _ := caller.Deadline()
			deadline, _ := ctx.Deadline()
			assert.Equal(t, want, deadline)
			require.NoError(t, ctx.Err())
			cancel(reason)
			assert.Same(t, reason, context.Cause(ctx))
		})
	}
}

func TestARedirectOutOfAServiceStillNamesItsEndpoint(t *testing.T) {
	base := baseFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {"/login"}}}, nil
	})
	ctx := contextOfAnswer(t.Context(), t, serving(t, base, service{URLs: []string{"http://a.test/v1"}}), "http://users.test")
	assert.Equal(t, "http://a.test/v1", balancer.Chosen(ctx))
}

func TestAResponseNamesItsHostIfThereAreQuotas(t *testing.T) {
	base := baseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: http.StatusOK}, nil })
	with := newTransport(t, options{Base: base, Quotas: &resilienthttp.Quotas{Requests: limiter.NewRate(limiter.RateDefaults())}})
	assert.Equal(t, "https://api.test:443", resilienthttp.HostKey(contextOfAnswer(t.Context(), t, with, "https://api.test")))
	assert.Same(t, t.Context(), contextOfAnswer(t.Context(), t, over(t, base), "https://api.test"))
}

func TestAResponsesContextBringsNoEndpointToTheNextRequest(t *testing.T) {
	var chosen, key string
	transport := newTransport(t, options{
		Base: baseFunc(func(r *http.Request) (*http.Response, error) {
			chosen, key = balancer.Chosen(r.Context()), resilienthttp.HostKey(r.Context())
			return &http.Response{StatusCode: http.StatusOK}, nil
		}),
		Services: map[string]service{"users.test": {URLs: []string{"http://a.test"}}, "orders.test": {URLs: []string{"http://b.test"}}},
	})
	chain := func(ctx context.Context, outer string) {
		for range 50 {
			ctx = context.WithoutCancel(contextOfAnswer(ctx, t, transport, "http://users.test"))
			assert.Equal(t, []string{"http://a.test", "http://a.test"}, []string{chosen, key})
			ctx = contextOfAnswer(ctx, t, transport, "http://orders.test")
			assert.Equal(t, []string{"http://b.test", "http://b.test"}, []string{chosen, key})
			contextOfAnswer(ctx, t, transport, "http://other.test")
			assert.Equal(t, []string{outer, "http://other.test:80"}, []string{chosen, key})
		}
	}
	chain(t.Context(), "")

	around := pipeline.Must(pipeline.New(pipeline.Options{}, balancer.New(balancer.Options[any]{Pool: inOrder("eu")})))
	require.NoError(t, pipeline.Run(t.Context(), around, func(ctx context.Context) error {
		chain(ctx, "eu")
		return nil
	}))
}
