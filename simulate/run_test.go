package simulate

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestFaultsEndCallsAsTheySay(t *testing.T) {
	for kind, want := range map[FaultKind]struct {
		err  error
		kind outcome.Kind
		took time.Duration
	}{
		Fail:       {ErrFailed, outcome.KindFailed, 10 * ms},
		FailAtOnce: {ErrFailed, outcome.KindFailed, ms},
		Refuse:     {ErrOverloaded, outcome.KindOverloaded, ms},
		Hang:       {context.DeadlineExceeded, outcome.KindTimedOut, second},
	} {
		w := steady(Fault{Kind: kind, At: 2 * second, For: 3 * second})
		w.Callers[0].Deadline = second
		r := Measure(t, w, "", stateless(func(ctx context.Context, op func(context.Context) error) error {
			began := time.Now()
			err := op(ctx)
			if err != nil {
				assert.Equal(t, want.kind, outcome.KindOf(err))
				assert.Equal(t, want.took, time.Since(began))
				assert.ErrorIs(t, err, want.err)
			}
			return err
		}))
		assert.Equal(t, 700, r.Served, kind)
		assert.Zero(t, r.Select(Filter{From: 2 * second, To: 5 * second}).Served, kind)
	}
}

func TestRetryHelpsAgainstNoiseButNotOnABadRoute(t *testing.T) {
	noise := Run(t, steady(Fault{Kind: Fail, Share: 0.5}), trying(3, 0))
	assert.InDelta(t, 0.5, noise.Bare.ServedShare(), 0.05)
	assert.InDelta(t, 0.875, noise.ServedShare(), 0.04)
	assert.InDelta(t, 1.75, noise.CallsPerRequest(), 0.1)

	route := Run(t, steady(Fault{Kind: Fail, Share: 0.5, Sticky: true}), trying(3, 0))
	assert.Equal(t, route.Bare.Served, route.Served)
	good := route.Select(Filter{Spared: true})
	assert.Equal(t, []int{route.Served, route.Served, route.Served}, []int{good.Requests, good.Served, good.Calls})
}

func TestEachFaultPicksItsOwnRoutes(t *testing.T) {
	half := Fault{Kind: Fail, Share: 0.5, Sticky: true}
	assert.InDelta(t, 0.25, bare(t, steady(half, half)).ServedShare(), 0.04)
}

func TestSurgeMultipliesTheRate(t *testing.T) {
	r := bare(t, steady(Fault{Kind: Surge, At: 2 * second, For: 2 * second, Factor: 5}))
	assert.Equal(t, 1000, r.Select(Filter{From: 2 * second, To: 4 * second}).Requests)
	assert.Equal(t, 1800, r.Requests)
}

func TestGroupsHaveTheirOwnPriorityTenantAndSurge(t *testing.T) {
	w := steady(Fault{Kind: Surge, Factor: 3, Callers: "red"})
	w.Callers = []Callers{{Name: "red", Rate: 10, Even: true, Priority: priority.Low, Tenant: "r"}, {Name: "plain", Rate: 10, Even: true}}
	r := Measure(t, w, "", stateless(func(ctx context.Context, op func(context.Context) error) error {
		if priority.Of(ctx) != priority.Low || Tenant(ctx) != "r" {
			return ErrFailed
		}
		return op(ctx)
	}))
	red, plain := r.Select(Filter{Callers: "red"}), r.Select(Filter{Callers: "plain"})
	assert.InDelta(t, 3*plain.Requests, red.Served, 1)
	assert.Zero(t, plain.Served)
}

func TestCallersLeaveByDeadlineOrCancellation(t *testing.T) {
	w := steady()
	w.Callers = []Callers{
		{Name: "deadline", Rate: 10, Even: true, Deadline: 5 * ms},
		{Name: "cancel", Rate: 20, Even: true, CancelAfter: 5 * ms},
		{Name: "patient", Rate: 30, Even: true},
	}
	var deadlines, cancelled atomic.Int64
	r := Measure(t, w, "", stateless(func(ctx context.Context, op func(context.Context) error) error {
		if _, ok := ctx.Deadline(); ok {
			deadlines.Add(1)
		}
		if errors.Is(op(ctx), context.Canceled) {
			cancelled.Add(1)
		}
		time.Sleep(ms)
		return nil // It is too late for those who left.
	}))
	assert.Equal(t, []int64{100, 200}, []int64{deadlines.Load(), cancelled.Load()})
	assert.Equal(t, 300, r.Served)
	assert.Equal(t, 300, r.Select(Filter{Callers: "patient"}).Served)
}

func TestFleetsAndChainsGetCopiesOfTheClient(t *testing.T) {
	w, copies := steady(Fault{Kind: FailAtOnce}), 0
	w.Clients, w.Layers = 5, 3
	r := Measure(t, w, "", func(s Setup) (ExecuteFunc, error) {
		copies++
		return trying(2, 0)(s)
	})
	assert.Equal(t, 15, copies)
	assert.Equal(t, 8*r.Requests, r.Calls)
}

func TestRunIsRepeatedByItsSeed(t *testing.T) {
	client := FromPipeline(func(s Setup) (*pipeline.Pipeline[int], error) {
		return pipeline.New(pipeline.Options{Randomizer: s.Randomizer}, retry.New(retry.Options[int]{
			MaxRetryAttempts: 2, Backoff: retry.Exponential, Delay: 50 * ms, UseJitter: true,
		}))
	})
	w := steady(Fault{Kind: Fail, Share: 0.3})
	w.Callers[0].Even, w.Server.Latency.Shape = false, Exponential
	first := Measure(t, w, "", client).Figures
	assert.Equal(t, first, Measure(t, w, "", client).Figures)
	w.Seed++
	assert.NotEqual(t, first, Measure(t, w, "", client).Figures)
}

func TestLocalRejectionsAreCounted(t *testing.T) {
	r := Measure(t, burstOf(8, calls(10*ms)), "", FromPipeline(func(Setup) (*pipeline.Pipeline[int], error) {
		return pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[int]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 3})}))
	}))
	assert.Equal(t, []int{3, 5, 3}, []int{r.Served, r.Rejected, r.Calls})
}

func TestClientWithNoTimeoutIsCutOff(t *testing.T) {
	for _, kind := range []FaultKind{Hang, Freeze} {
		w := steady(Fault{Kind: kind, At: 5 * second})
		w.Callers = append(w.Callers, Callers{Name: "batch", Workers: 1, Items: 1000})
		r := Measure(t, w, "", trying(1, 0))
		assert.Equal(t, []int{2000, 1000}, []int{r.Requests, r.Served}, kind)
	}
}

func TestFileGivesItsPipeline(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipelines.yaml")
	require.NoError(t, os.WriteFile(path, []byte("version: 1\npipelines:\n  users:\n    - retry: {max_retry_attempts: 2, delay: 1ms}\n"), 0o600))
	r := Measure(t, steady(Fault{Kind: Fail}), "", FromFile(path, "users"))
	assert.Equal(t, 3*r.Requests, r.Calls)

	_, err := measure(t, steady(), "", FromFile(path, "orders"))
	require.ErrorContains(t, err, `"orders"`)
	_, err = measure(t, steady(), "", FromFile(path+".gone", "users"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestBadClientIsRefused(t *testing.T) {
	for want, client := range map[string]Client{
		"the client is nil": FromPipeline[int](nil),
		"a nil ExecuteFunc": stateless(nil),
		"no pipeline today": func(Setup) (ExecuteFunc, error) { return nil, errors.New("no pipeline today") },
		"too many calls":    trying(1<<30, 0),
	} {
		_, err := measure(t, burstOf(2, calls(ms), Fault{Kind: FailAtOnce}), "", client)
		assert.ErrorContains(t, err, want)
	}
}
