package resilienthttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/admin"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

func hangsUp(int, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// posting returns an operation that fails unless its POST gets a 200.
func posting(t *testing.T, rt http.RoundTripper, url string, header http.Header) func(context.Context) error {
	return func(ctx context.Context) error {
		req := post(t, url).WithContext(ctx)
		for name, values := range header {
			req.Header[name] = values
		}
		resp, err := rt.RoundTrip(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return nil
	}
}

func TestARetryAroundAPostDoesNotRepeatItIfTheAnswerIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, hangsUp)
		send := posting(t, over(t, s.base), s.url, nil)
		err := retry.Do(t.Context(), send)
		require.ErrorIs(t, err, outcome.ErrUnknown)
		require.ErrorIs(t, err, resilienthttp.ErrOutcomeUnknown)
		assert.EqualValues(t, 1, s.requests.Load())

		require.Error(t, retry.Do(t.Context(), func(ctx context.Context) error { return errors.New(fmt.Sprint("hidden: ", send(ctx))) }))
		require.Error(t, retry.Do(t.Context(), func(context.Context) error { return send(t.Context()) }))
		assert.EqualValues(t, 3, s.requests.Load(), "either the context or the error is enough")
	})
}

func TestARetryAroundAPostDoesNotRepeatItIfTheRestOfTheAnswerIsLost(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter, *http.Request){
		"a body that breaks":         func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") },
		"a result that is not found": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/result", http.StatusSeeOther) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var posts atomic.Int32
			s := inMemory(t, func(_ int, w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					panic(http.ErrAbortHandler)
				}
				posts.Add(1)
				answer(w, r)
			})
			client := &http.Client{Transport: over(t, s.base)}
			err := retry.Do(t.Context(), func(ctx context.Context) error {
				resp, err := client.Do(post(t, s.url).WithContext(ctx))
				if err != nil {
					return err
				}
				_, err = io.ReadAll(resp.Body)
				return errors.Join(err, resp.Body.Close())
			})
			require.ErrorIs(t, err, outcome.ErrUnknown, name)
			assert.EqualValues(t, 1, posts.Load(), name)
		})
	}
}

func TestARetryAroundAPostJudgesOneThatWasAnsweredOrNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, failing(2))
		refuseDials(s, 4)
		require.NoError(t, retry.Do(t.Context(), posting(t, over(t, s.base), s.url, nil)))
		assert.EqualValues(t, 3, s.requests.Load())
	})
}

func TestAHedgeAroundAPostSendsItOnce(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Second, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(int, http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Second) })
			send := posting(t, over(t, s.base), s.url, nil)
			p := pipeline.Must(pipeline.New(pipeline.Options{}, hedge.New(hedge.Options[any]{MaxHedgedAttempts: 2, Delay: delay})))
			require.NoError(t, pipeline.Run(t.Context(), p, func(ctx context.Context) error {
				err := send(ctx)
				time.Sleep(5 * time.Second)
				return err
			}))
			assert.EqualValues(t, 1, s.requests.Load())
		})
	}
}

// providers counts the requests of each host, and lets first answer the first of them all.
func providers(first func() (*http.Response, error)) (baseFunc, map[string]int) {
	seen := make(map[string]int)
	var n atomic.Int32
	return func(r *http.Request) (*http.Response, error) {
		seen[r.URL.Host]++
		if n.Add(1) == 1 {
			return first()
		}
		return &http.Response{StatusCode: http.StatusOK}, nil
	}, seen
}

//nolint:bodyclose // These responses are made in memory, or are only type arguments.
func TestAKeyedWriteStaysWithTheEndpointThatMayHaveIt(t *testing.T) {
	key := http.Header{"Idempotency-Key": {"k"}}
	lost := func() (*http.Response, error) { return nil, io.ErrUnexpectedEOF }
	status := func(code int) func() (*http.Response, error) {
		return func() (*http.Response, error) { return &http.Response{StatusCode: code}, nil }
	}
	for name, tc := range map[string]struct {
		first  func() (*http.Response, error)
		shared bool
		hosts  int
	}{
		"lost": {lost, false, 1}, "500": {status(500), false, 1}, "504": {status(504), false, 1},
		"503": {status(503), false, 2}, "lost, with shared keys": {lost, true, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			base, seen := providers(tc.first)
			pay := resilienthttp.Service{URLs: []string{"http://a.test", "http://b.test"}, ShareIdempotencyKeys: tc.shared}
			rt := newTransport(t, options{Base: base, Services: map[string]resilienthttp.Service{"pay": pay}})
			require.NoError(t, posting(t, rt, "http://pay/charge", key)(t.Context()), name)
			assert.Len(t, seen, tc.hosts, name)
		})
	}
}

func TestARedirectedKeyedWriteStaysWithItsEndpoint(t *testing.T) {
	for name, last := range map[string]error{"answered": nil, "refused": &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}} {
		for range 20 { // The balancer chooses at random.
			synctest.Test(t, func(t *testing.T) {
				seen := make(map[string]int)
				base := baseFunc(func(r *http.Request) (*http.Response, error) {
					seen[r.URL.Host]++
					switch {
					case r.URL.Path == "/moved" && last != nil:
						return nil, last
					case r.URL.Path == "/moved":
						return &http.Response{StatusCode: http.StatusOK}, nil
					case seen[r.URL.Host] == 1:
						return nil, io.ErrUnexpectedEOF
					}
					return &http.Response{StatusCode: http.StatusTemporaryRedirect, Header: http.Header{"Location": {"/moved"}}}, nil
				})
				pay := resilienthttp.Service{URLs: []string{"http://a.test", "http://b.test"}}
				rt := newTransport(t, options{Base: base, Services: map[string]resilienthttp.Service{"pay": pay}})
				following := baseFunc((&http.Client{Transport: rt}).Do)
				err := retry.Do(t.Context(), posting(t, following, "http://pay/charge", http.Header{"Idempotency-Key": {"k"}}))
				if last == nil {
					require.NoError(t, err, name)
				} else {
					require.ErrorIs(t, err, outcome.ErrUnknown, name)
				}
				assert.Len(t, seen, 1, name)
			})
		}
	}
}

func TestARetryAroundAPoolDoesNotSendAKeyedWriteElsewhere(t *testing.T) {
	key := http.Header{"Idempotency-Key": {"k"}}
	urls := []string{"http://a.test", "http://b.test"}
	synctest.Test(t, func(t *testing.T) {
		seen := make(map[string]int)
		base := baseFunc(func(r *http.Request) (*http.Response, error) { seen[r.URL.Host]++; return nil, io.ErrUnexpectedEOF })
		rt := newTransport(t, options{Base: base, Services: map[string]resilienthttp.Service{"pay": {URLs: urls}}})
		require.ErrorIs(t, retry.Do(t.Context(), posting(t, rt, "http://pay/charge", key)), outcome.ErrUnknown)
		assert.Len(t, seen, 1)

		clear(seen)
		stack := standard.Defaults[any]()
		stack.Pool = balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: urls[0]}, {Name: urls[1]}}})
		around := pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(stack)))
		require.Error(t, retry.Do(t.Context(), func(ctx context.Context) error {
			return pipeline.Run(ctx, around, func(ctx context.Context) error { return posting(t, rt, balancer.Chosen(ctx), key)(ctx) })
		}))
		assert.Len(t, seen, 1, "a pool around the client is told too")
	})
}

//nolint:bodyclose // These responses are made in memory, or are only type arguments.
func TestAPredicateMayReadTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(n int, w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, []string{"busy", "done"}[n-1])
		})
		stack := resilienthttp.StandardDefaults()
		stack.ShouldHandle = func(a arguments) bool {
			text, _ := io.ReadAll(a.Outcome.Value.Body)
			return string(text) == "busy"
		}
		mustFetch(t, newTransport(t, options{Base: s.base, Standard: &stack}), get(t, s.url))
		assert.EqualValues(t, 2, s.requests.Load())
	})
}

func TestTheLogAndThePageSayWhyAPostIsNotRetried(t *testing.T) {
	const reason = "the request is not idempotent, and the server has answered it"
	var log strings.Builder
	history, s := admin.NewHistory(), loopback(t, false, failing(1))
	rt := newTransport(t, options{Base: s.base, Name: "shop", Listeners: []telemetry.Listener{
		history, telemetry.NewSlogListener(slog.New(slog.NewTextHandler(&log, nil))),
	}})
	require.Error(t, posting(t, rt, s.url, nil)(t.Context()))
	assert.Contains(t, log.String(), `retry.reason="`+reason)

	page, err := admin.NewHandler(admin.Options{History: history}, rt)
	require.NoError(t, err)
	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	assert.Regexp(t, "(?s)not retried.*"+reason, w.Body.String())
}

//nolint:bodyclose // These responses are made in memory, or are only type arguments.
func TestAStrategyLearnsWhenABodyBeganAndHowItEnded(t *testing.T) {
	read := func(b io.ReadCloser, _ context.CancelFunc) { _, _ = io.ReadAll(b) }
	for name, tc := range map[string]struct {
		body io.Reader
		use  func(io.ReadCloser, context.CancelFunc)
		want error
	}{
		"whole":     {strings.NewReader("all"), read, nil},
		"broken":    {iotest.ErrReader(io.ErrUnexpectedEOF), read, io.ErrUnexpectedEOF},
		"closed":    {strings.NewReader("all"), func(b io.ReadCloser, _ context.CancelFunc) { _ = b.Close() }, context.Canceled},
		"abandoned": {strings.NewReader("all"), func(_ io.ReadCloser, cancel context.CancelFunc) { cancel() }, context.Canceled},
	} {
		synctest.Test(t, func(t *testing.T) {
			endings, start := make(chan pipeline.Ending, 1), time.Now()
			watch := pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next pipeline.Next[*http.Response]) outcome.Outcome[*http.Response] {
				out := next.Call(ctx)
				pipeline.LeaseOf(ctx, out).OnEnd(func(e pipeline.Ending) { endings <- e })
				return out
			})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := over(t, baseFunc(func(*http.Request) (*http.Response, error) {
				time.Sleep(time.Second)
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(tc.body)}, nil
			}), watch).RoundTrip(get(t, "http://service.test").WithContext(ctx))
			require.NoError(t, err)
			time.Sleep(time.Minute)
			assert.Empty(t, endings, name)
			tc.use(resp.Body, cancel)
			assert.Equal(t, pipeline.Ending{Began: start.Add(time.Second), Err: tc.want}, <-endings, name)
		})
	}
}

// perUser returns a quota of 100 tokens for each key, of which a call reserves 1.
func perUser(key func(context.Context) string) *limiter.Rate {
	return limiter.NewRate(limiter.RateOptions{Limit: 100, Period: time.Hour, Key: key, MaxKeys: 10, Cost: func(context.Context) int { return 1 }})
}

func TestAHandlerSettlesOnItsRequestsOwnKey(t *testing.T) {
	tokens := perUser(resilienthttp.ServerKey(func(r *http.Request) string { return r.Header.Get("User") }))
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Limiter: limiter.All(limiter.NewAdaptive(limiter.AdaptiveDefaults()), tokens)})
	require.NoError(t, err)
	handler := shed(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		r.Header.Del("User")
		tokens.Settle(r.Context(), 1, 50)
	}))
	var codes []int
	for _, user := range []string{"ann", "ann", "ann", "bob"} {
		w, r := httptest.NewRecorder(), get(t, "http://service.test")
		r.Header.Set("User", user)
		handler.ServeHTTP(w, r)
		codes = append(codes, w.Code)
	}
	assert.Equal(t, []int{200, 200, 429, 200}, codes)
}

//nolint:bodyclose // These responses are made in memory, or are only type arguments.
func TestAResponsesContextSettlesOnItsRequestsOwnKey(t *testing.T) {
	tokens := perUser(resilienthttp.HostKey)
	rt := over(t, baseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: http.StatusOK}, nil }),
		limiter.New(limiter.Options[*http.Response]{Limiter: tokens}))
	var served []bool
	for _, host := range []string{"a", "a", "a", "b"} {
		resp, err := rt.RoundTrip(get(t, "http://"+host))
		if err == nil {
			require.NoError(t, resp.Body.Close())
			tokens.Settle(resp.Request.Context(), 1, 50)
		}
		served = append(served, err == nil)
	}
	assert.Equal(t, []bool{true, true, false, true}, served)
}
