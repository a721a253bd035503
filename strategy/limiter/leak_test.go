package limiter_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// neverDone is a context that package context can follow only with a goroutine. A bubble
// cannot end while that waits, so an AfterFunc that is never stopped fails the test.
type neverDone struct {
	context.Context
	done chan struct{}
}

func (c neverDone) Done() <-chan struct{} { return c.done }

// randomCall draws a call, which may leave, begin a stream, fail or panic.
func randomCall(t *rapid.T, p *pipeline.Pipeline[int]) func() {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	level := priority.Level(rapid.IntRange(int(priority.Sheddable), int(priority.Critical)).Draw(t, "level"))
	ctx := caller(neverDone{context.Background(), make(chan struct{})}, pick("key", "", "", "", "a", "b"), level)
	ctx = pipeline.WithRoute(ctx, pick("route", "", "", "other"))
	leaves, ends := pick("caller", "stays", "cancels", "has a deadline"), pick("end", "answer", "timeout", "stream", "panic")
	patience, lasts := randomTime(t, "patience"), randomTime(t, "lasts")
	return func() {
		switch leaves {
		case "cancels":
			cancellable, cancel := context.WithCancel(ctx)
			time.AfterFunc(patience, cancel)
			ctx = cancellable
		case "has a deadline":
			bounded, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			ctx = bounded
		}
		defer func() {
			if v := recover(); v != nil && v != ends {
				panic(v)
			}
		}()
		stream := &limiter.Stream{Context: ctx}
		_, _ = p.Execute(stream, func(context.Context) (int, error) {
			time.Sleep(lasts)
			switch ends {
			case "timeout":
				return 0, context.DeadlineExceeded
			case "panic":
				panic(ends)
			case "stream":
				stream.Begin()
				time.Sleep(lasts)
			}
			return 1, nil
		})
	}
}

// randomTime draws from few values, so that events often coincide.
func randomTime(t *rapid.T, label string) time.Duration {
	return rapid.SampledFrom([]time.Duration{0, 10 * time.Millisecond, 100 * time.Millisecond, time.Second}).Draw(t, label)
}

func TestAdaptiveLeavesNothingBehind(t *testing.T) {
	seedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			opts := limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 4, MaxQueue: 4, Key: tenantOf, MaxKeys: 1}
			if rapid.Bool().Draw(t, "tenants") {
				opts.Tenant, opts.MaxTenants = pipeline.Route, 1
			}
			a := limiter.NewAdaptive(opts)
			p := limitedBy(a)
			stall(context.Background(), t, p)
			pipelines := []*pipeline.Pipeline[int]{
				p, limitedBy(ownPermit(a)), limitedBy(limiter.All(a, concurrencyOf(2, 1))),
				pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[int]{Limiter: a, DryRun: true}))),
			}
			var calls sync.WaitGroup
			for range rapid.IntRange(1, 60).Draw(t, "steps") {
				switch rapid.IntRange(0, 9).Draw(t, "step") {
				case 8:
					time.Sleep(randomTime(t, "pause"))
				case 9:
					opts.MaxLimit, opts.MaxQueue, opts.MaxWait = rapid.IntRange(1, 6).Draw(t, "limit"), rapid.IntRange(1, 6).Draw(t, "queue"), randomTime(t, "wait")
					require.NoError(t, a.Configure(opts))
				default:
					calls.Go(randomCall(t, pipelines[rapid.IntRange(0, len(pipelines)-1).Draw(t, "pipeline")]))
					synctest.Wait()
				}
			}
			calls.Wait()
			time.Sleep(time.Hour)

			require.Zero(t, readings(a)[telemetry.GaugeInFlight])
			require.Zero(t, readings(a)[telemetry.GaugeQueued])
			require.NoError(t, tryCall(tenantKey.With(context.Background(), "last"), p))
			for _, s := range statesIn(p) {
				require.Equal(t, "watching", s.Status, "a call is still counted as waiting")
				require.Contains(t, []string{"", "last"}, s.Key, "a key is still in use")
			}
		})
	})
}
