package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
)

const serviceHost = "service.test"

// newRequest returns the GET that stands for the simulated request of ctx. It drops the world's route, so
// that an adapter has only the path to go by.
func newRequest(ctx context.Context) *http.Request {
	r := http.Request{Method: http.MethodGet, Host: serviceHost, URL: &url.URL{Scheme: "http", Host: serviceHost, Path: simulate.Path(ctx)}}
	return r.WithContext(pipeline.WithRoute(ctx, ""))
}

// statusFor returns the status that stands for the error of a simulated call.
func statusFor(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, simulate.ErrOverQuota):
		return http.StatusTooManyRequests
	case errors.Is(err, simulate.ErrOverloaded):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func hasStreams(w simulate.World) bool {
	return slices.ContainsFunc(w.Routes, func(r simulate.Route) bool { return r.Stream.Mean > 0 })
}

// holdfastMiddleware is the adaptive limit behind the HTTP middleware. Its handler flushes when a stream begins.
func holdfastMiddleware(simulate.Setup) (simulate.ExecuteFunc, error) {
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Limiter: newAdaptive()})
	return func(ctx context.Context, op func(context.Context) error) error {
		err := limiter.ErrAtCapacity
		shed(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			err = op(r.Context())
			if err != nil {
				w.WriteHeader(statusFor(err))
			} else if follow := simulate.Stream(ctx); follow != nil {
				_ = http.NewResponseController(w).Flush()
				err = follow(r.Context())
			}
		})).ServeHTTP(new(httptest.ResponseRecorder), newRequest(ctx))
		return err
	}, err
}

// holdfastTransport is the default HTTP transport, with the world's pool and attempt timeout if it has them.
func holdfastTransport(holdPermits bool) simulate.Client {
	return func(s simulate.Setup) (simulate.ExecuteFunc, error) {
		opts := resilienthttp.Options{Base: simulatedServer{}, HoldPermits: holdPermits}
		if s.AttemptTimeout > 0 {
			stack := standard.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
			stack.AttemptTimeout, stack.TotalTimeout = s.AttemptTimeout, max(stack.TotalTimeout, s.AttemptTimeout)
			opts.Standard = &stack
		}
		if s.Pool != nil {
			opts.Services = map[string]resilienthttp.Service{serviceHost: {Pool: s.Pool}}
		}
		transport, err := resilienthttp.NewTransport(opts)
		return func(ctx context.Context, op func(context.Context) error) error {
			resp, err := transport.RoundTrip(newRequest(context.WithValue(ctx, opKey{}, op)))
			if err != nil {
				return err
			}
			if resp.StatusCode == http.StatusOK {
				_, err = io.Copy(io.Discard, resp.Body)
			} else {
				err = fmt.Errorf("status %d", resp.StatusCode)
			}
			return cmp.Or(err, resp.Body.Close())
		}, err
	}
}

type opKey struct{}

// simulatedServer answers a request in memory, by making the simulated call that its context carries.
type simulatedServer struct{}

func (simulatedServer) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	err := ctx.Value(opKey{}).(func(context.Context) error)(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	resp := &http.Response{StatusCode: statusFor(err), Header: make(http.Header), Body: http.NoBody, Request: req}
	if wait, ok := outcome.RetryAfter(err); ok {
		resp.Header.Set("Retry-After", strconv.Itoa(int(wait/second)))
	}
	if follow := simulate.Stream(ctx); follow != nil && err == nil {
		resp.ContentLength, resp.Body = -1, io.NopCloser(io.MultiReader(strings.NewReader("data"), streamEnd(func() error { return follow(ctx) })))
	}
	return resp, nil
}

// streamEnd is the rest of a body, which has no more bytes and ends when the function returns.
type streamEnd func() error

func (wait streamEnd) Read([]byte) (int, error) { return 0, cmp.Or(wait(), io.EOF) }
