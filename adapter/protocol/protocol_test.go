package protocol_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

var errDown = errors.New("down")

// atEndpoint runs f as an operation that a balancer has given the endpoint "eu".
func atEndpoint(t *testing.T, f func(pipeline.Context)) {
	t.Helper()
	require.NoError(t, pipeline.Run(t.Context(), pipeline.Must(pipeline.New[any](pipeline.Options{})), func(ctx context.Context) error {
		f(pipeline.From(ctx).WithChoice(&pipeline.Choice{Endpoint: "eu"}))
		return nil
	}))
}

func TestWhatFollowsFromEachSend(t *testing.T) {
	type report = protocol.Report
	failed, busy := report{Delivery: protocol.Answered, Kind: outcome.KindFailed}, report{Delivery: protocol.Answered, Kind: outcome.KindOverloaded}
	for name, tc := range map[string]struct {
		safety  protocol.Safety
		report  report
		want    pipeline.Repeat
		unknown bool
	}{
		"unsafe, lost":              {protocol.Unsafe, report{}, pipeline.RepeatNever, true},
		"unsafe, answered":          {protocol.Unsafe, busy, pipeline.RepeatByCaller, false},
		"unsafe, unsent":            {protocol.Unsafe, report{Delivery: protocol.Unsent}, pipeline.RepeatAnywhere, false},
		"unsafe, unsent, forbidden": {protocol.Unsafe, report{Delivery: protocol.Unsent, NoRetry: "no"}, pipeline.RepeatByCaller, false},
		"keyed, lost":               {protocol.Keyed, report{}, pipeline.RepeatSameEndpoint, true},
		"keyed, failed":             {protocol.Keyed, failed, pipeline.RepeatSameEndpoint, true},
		"keyed, overloaded":         {protocol.Keyed, busy, pipeline.RepeatAnywhere, false},
		"keyed, answered":           {protocol.Keyed, report{Delivery: protocol.Answered}, pipeline.RepeatAnywhere, false},
		"idempotent, lost":          {protocol.Idempotent, report{}, pipeline.RepeatAnywhere, false},
		"idempotent, forbidden":     {protocol.Idempotent, report{NoRetry: "no"}, pipeline.RepeatNextPoll, false},
		"idempotent, used up":       {protocol.Idempotent, report{Final: "no body"}, pipeline.RepeatByCaller, false},
	} {
		atEndpoint(t, func(ctx pipeline.Context) {
			call := protocol.Call{Safety: tc.safety, Pooled: true}
			send := func(int) protocol.Report { return tc.report }
			require.NoError(t, call.Send(ctx, send), name)
			assert.Equal(t, tc.want, ctx.Account().Repeat, name)
			assert.Equal(t, tc.unknown, errors.Is(call.Err(errDown), outcome.ErrUnknown), name)
			assert.Equal(t, tc.want >= pipeline.RepeatByCaller, errors.Is(call.Send(ctx, send), protocol.ErrRepeated), name)
		})
	}
}

func TestAKeyedRequestIsTiedToItsEndpointUntilThatAnswers(t *testing.T) {
	atEndpoint(t, func(ctx pipeline.Context) {
		call, elsewhere := protocol.Call{Safety: protocol.Keyed}, ctx.WithChoice(&pipeline.Choice{Endpoint: "us"})
		send := func(ctx context.Context, r protocol.Report) error {
			return call.Send(ctx, func(int) protocol.Report { return r })
		}
		require.NoError(t, send(ctx, protocol.Report{Delivery: protocol.Lost}))
		require.NoError(t, send(ctx, protocol.Report{Delivery: protocol.Unsent}))
		require.ErrorIs(t, send(elsewhere, protocol.Report{}), protocol.ErrRepeated)
		require.NoError(t, send(ctx, protocol.Report{Delivery: protocol.Answered}))
		assert.NoError(t, send(elsewhere, protocol.Report{}))
	})
}

func TestASendThatPanicsCountsAsLost(t *testing.T) {
	atEndpoint(t, func(ctx pipeline.Context) {
		var call protocol.Call
		assert.Panics(t, func() { _ = call.Send(ctx, func(int) protocol.Report { panic("broken") }) })
		assert.Equal(t, pipeline.RepeatNever, ctx.Account().Repeat)
	})
}

func TestAServerWithOnlyANameIsAdaptive(t *testing.T) {
	s, err := protocol.NewServer(protocol.ServerOptions{Name: "api"})
	require.NoError(t, err)
	assert.Contains(t, s.Snapshot().Pipelines[0].Layers[0].Summary, "adaptive")
}

func TestAdmitReturnsOnlyWhyARequestWasNotServed(t *testing.T) {
	s, err := protocol.NewServer(protocol.ServerOptions{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})})
	require.NoError(t, err)
	require.NoError(t, s.Admit(t.Context(), "", func(*protocol.Admission) error {
		refusal := s.Admit(t.Context(), "", nil)
		wait, _ := outcome.RetryAfter(refusal)
		require.ErrorIs(t, refusal, limiter.ErrAtCapacity)
		assert.Equal(t, time.Second, wait)
		return errDown
	}))
}

// keySpy is a context that notes the keys that it is asked for.
type keySpy struct {
	context.Context
	keys []any
}

func (s *keySpy) Value(key any) any {
	s.keys = append(s.keys, key)
	return s.Context.Value(key)
}

func TestAPipelineInAHandlerDoesNotFindTheServersStream(t *testing.T) {
	spy := &keySpy{Context: t.Context()}
	inner := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[any]{Limiter: limiter.NewAdaptive(limiter.AdaptiveDefaults())})))
	require.NoError(t, pipeline.Run(spy, inner, func(context.Context) error { return nil }))
	findsStream := func(ctx context.Context) bool {
		return slices.ContainsFunc(spy.keys, func(key any) bool { _, ok := ctx.Value(key).(*limiter.Stream); return ok })
	}
	require.True(t, findsStream(&limiter.Stream{Context: t.Context()}))

	charging := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Second, Key: pipeline.Route, MaxKeys: 2})
	s, err := protocol.NewServer(protocol.ServerOptions{Limiter: charging})
	require.NoError(t, err)
	require.NoError(t, s.Admit(t.Context(), "route", func(a *protocol.Admission) error {
		ctx, _ := a.HandlerContext(t.Context())
		assert.True(t, limiter.Charged(ctx))
		assert.False(t, findsStream(ctx))
		return nil
	}))
}
