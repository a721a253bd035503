package resilientgrpc_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestServerShedsWithPushback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rejected atomic.Int32
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{
			Limiter: limiter.NewRate(limiter.RateOptions{Limit: 1, Period: 2 * time.Second}),
			Listeners: []telemetry.Listener{telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
				if e.Name == limiter.OnRateLimiterRejected {
					rejected.Add(1)
				}
			})},
		})
		require.NoError(t, err)
		s := &service{unary: func(context.Context, int32) (*response, error) { return &response{}, nil }}
		bare := connect(t, s, own(nil), shed.ServerOptions()...)
		_, err = bare.UnaryCall(t.Context(), &request{})
		require.NoError(t, err)

		var unary, stream metadata.MD
		_, err = bare.UnaryCall(t.Context(), &request{}, grpc.Trailer(&unary))
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		_, err = download(t.Context(), bare, grpc.Trailer(&stream))
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		assert.Equal(t, []string{"2000"}, unary["grpc-retry-pushback-ms"])
		assert.Equal(t, []string{"2000"}, stream["grpc-retry-pushback-ms"])
		assert.EqualValues(t, 2, rejected.Load())

		start := time.Now()
		_, err = connect(t, s, resilientgrpc.Options{}, shed.ServerOptions()...).UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		assert.WithinRange(t, time.Now(), start.Add(2*time.Second), start.Add(2400*time.Millisecond), "jitter may lengthen the wait")
	})
}

func TestZeroServerOptionsServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{})
		require.NoError(t, err)
		_, err = connect(t, failing(errDown), own(nil), shed.ServerOptions()...).UnaryCall(t.Context(), &request{})
		require.ErrorIs(t, err, errDown)
	})
}

func TestServerLimitersKeySeesTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var method string
		key := func(ctx context.Context) string { method, _ = grpc.Method(ctx); return method }
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{
			Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: key, MaxKeys: 2}),
		})
		require.NoError(t, err)
		_, _ = download(t.Context(), connect(t, failing(nil), own(nil), shed.ServerOptions()...))
		assert.Equal(t, "/grpc.testing.TestService/StreamingOutputCall", method)
	})
}

// recorder is a limiter that notes how each call ended.
type recorder []limiter.Result

func (r *recorder) Acquire(pipeline.Context) (limiter.Permit, error) {
	return limiter.NewPermit(func(result limiter.Result) { *r = append(*r, result) }), nil
}

func TestServerTellsTheLimiterHowACallEnded(t *testing.T) {
	var results recorder
	shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{Limiter: &results})
	require.NoError(t, err)
	handle := func(f func() error) error {
		_, err := shed.Unary(t.Context(), nil, &grpc.UnaryServerInfo{}, func(context.Context, any) (any, error) { return nil, f() })
		return err
	}
	for _, want := range []error{errDown, status.Error(codes.DeadlineExceeded, "slow")} {
		assert.Same(t, want, handle(func() error { return want }))
	}
	assert.PanicsWithValue(t, "boom", func() { _ = handle(func() error { panic("boom") }) })
	assert.Equal(t, recorder{outcome.KindFailed, outcome.KindTimedOut, outcome.KindRejected}, results)
}

func TestServerCountsACancellationAtTheDeadlineAsATimeout(t *testing.T) {
	for after, want := range map[time.Duration]limiter.Result{time.Millisecond: outcome.KindCanceled, 999 * time.Millisecond: outcome.KindTimedOut, time.Hour: outcome.KindTimedOut} {
		bubble(t, after.String(), func(t *testing.T) {
			var results recorder
			record := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
				if e.Name == telemetry.PipelineExecuted {
					results = append(results, outcome.KindOf(e.Err))
				}
			})
			shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{Listeners: []telemetry.Listener{record}})
			require.NoError(t, err)
			s := &service{unary: func(ctx context.Context, _ int32) (*response, error) { <-ctx.Done(); return nil, ctx.Err() }}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer time.AfterFunc(after, cancel).Stop()
			_, err = connect(t, s, own(nil), shed.ServerOptions()...).UnaryCall(ctx, &request{})
			require.Error(t, err)
			synctest.Wait()
			assert.Equal(t, recorder{want}, results)
		})
	}
}

func TestWhenAStreamHasBegun(t *testing.T) {
	for name, c := range map[string]struct {
		clientStreams, deadline, sends, began bool
	}{
		"a watch":               {began: true},
		"a client's stream":     {clientStreams: true, deadline: true, began: true},
		"a query":               {deadline: true},
		"a query that answered": {deadline: true, sends: true, began: true},
	} {
		bubble(t, name, func(t *testing.T) {
			var failure error
			record := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) { failure = e.Err })
			shed := shedding(t, resilientgrpc.ServerOptions{Listeners: []telemetry.Listener{record}})
			client := connect(t, &service{stream: func(ss sender, _ int32) error {
				if c.sends {
					_ = ss.Send(&chunk{})
				}
				<-ss.Context().Done()
				return ss.Context().Err()
			}}, own(nil), shed...)
			ctx, leave := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, leave)
			if c.deadline {
				timed, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				ctx = timed
			}
			if c.clientStreams {
				_, err := client.FullDuplexCall(ctx)
				require.NoError(t, err)
				<-ctx.Done()
			} else {
				_, _ = download(ctx, client)
			}
			synctest.Wait()
			assert.Equal(t, c.began, failure == nil, "its client may leave")
		})
	}
}

func TestQuietWatchesDoNotKeepAServerFromRecovering(t *testing.T) {
	for name, watchFor := range map[string]time.Duration{"no deadline": 0, "a deadline": time.Hour} {
		bubble(t, name, func(t *testing.T) {
			shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{})
			require.NoError(t, err)
			var (
				watching atomic.Int32
				calls    sync.WaitGroup
				workers  = make(chan struct{}, 10)
			)
			watch := func() {
				ctx := t.Context()
				if watchFor > 0 {
					timed, cancel := context.WithTimeout(ctx, watchFor)
					defer cancel()
					ctx = timed
				}
				_ = shed.Stream(shed, &ownStream{ctx: ctx}, &grpc.StreamServerInfo{FullMethod: "/s/Watch", IsServerStream: true}, func(any, grpc.ServerStream) error {
					watching.Add(1)
					<-ctx.Done()
					return nil
				})
			}
			load := func(n int, gap time.Duration) int32 {
				var served atomic.Int32
				for i := range n {
					if i%3 == 0 && watching.Load() < 2000 {
						go watch()
					}
					calls.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), time.Second)
						defer cancel()
						_, err := shed.Unary(ctx, nil, &grpc.UnaryServerInfo{FullMethod: "/s/Get"}, func(context.Context, any) (any, error) {
							workers <- struct{}{}
							defer func() { <-workers }()
							time.Sleep(50 * time.Millisecond)
							return nil, nil
						})
						if err == nil && ctx.Err() == nil {
							served.Add(1)
						}
					})
					time.Sleep(gap)
				}
				calls.Wait()
				return served.Load()
			}
			load(3000, 10*time.Millisecond)
			assert.Greater(t, load(12_000, 2500*time.Microsecond), int32(3000), "half of capacity, in an overload of 30 s")
			assert.Greater(t, load(3000, 10*time.Millisecond), int32(2970))
			assert.GreaterOrEqual(t, watching.Load(), int32(2000))
		})
	}
}

func TestTheLifeOfAQuietWatchIsNotLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := limiter.AdaptiveDefaults()
		opts.MaxLatency = 500 * time.Millisecond
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{Limiter: limiter.NewAdaptive(opts)})
		require.NoError(t, err)
		var (
			watches sync.WaitGroup
			atOnce  atomic.Int32
		)
		for _, life := range []time.Duration{10 * time.Millisecond, 10 * time.Second} {
			for range 2000 {
				watches.Go(func() {
					start := time.Now()
					_ = shed.Stream(shed, &ownStream{ctx: t.Context()}, &grpc.StreamServerInfo{FullMethod: "/s/Watch", IsServerStream: true}, func(any, grpc.ServerStream) error {
						if time.Since(start) == 0 {
							atOnce.Add(1)
						}
						time.Sleep(life)
						return nil
					})
				})
				time.Sleep(5 * time.Millisecond)
			}
		}
		watches.Wait()
		assert.EqualValues(t, 4000, atOnce.Load())
	})
}
