package simulate

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// twoRoutes is ten seconds in which "a" and "b" each get 100 evenly spaced requests a second, which take 10 ms.
func twoRoutes(faults ...Fault) World {
	w := steady(faults...)
	w.Routes = []Route{{Name: "a"}, {Name: "b"}}
	w.Callers = []Callers{{Route: "a", Rate: 100, Even: true}, {Route: "b", Rate: 100, Even: true}}
	return w
}

func byRoute(r Result) (a, b Figures) {
	return r.Select(Filter{Route: "a"}), r.Select(Filter{Route: "b"})
}

func TestRoutesShareTheServerUnlessTheyHaveTheirOwn(t *testing.T) {
	for name, c := range map[string]struct {
		b       Route
		cores   bool
		aIsSlow bool
		bMedian time.Duration
	}{
		"one queue":    {Route{}, false, true, 500 * ms},
		"shared cores": {Route{}, true, true, 810 * ms},
		"own pool":     {Route{Workers: 2}, false, false, 300 * ms},
		"no limit":     {Route{NoLimit: true}, false, false, 100 * ms},
	} {
		c.b.Name, c.b.Latency = "b", Latency{Mean: 100 * ms}
		a, b := byRoute(bare(t, World{
			Duration: second, Server: Server{Workers: 1, SharedCores: c.cores, Latency: Latency{Mean: 10 * ms}}, Routes: []Route{{Name: "a"}, c.b},
			Callers: []Callers{{Route: "b", Rate: 8, Even: true, Burst: 8}, {Route: "a", Rate: 1, Even: true, At: ms}},
		}))
		assert.Equal(t, []int{1, 8}, []int{a.Served, b.Served}, name)
		assert.Equal(t, c.aIsSlow, a.P50 > 10*ms, name)
		assert.InDelta(t, c.bMedian, b.P50, float64(time.Microsecond), name)
	}
}

func TestAFaultKeepsToItsRoute(t *testing.T) {
	for _, f := range []Fault{
		{Kind: Fail}, {Kind: FailAtOnce}, {Kind: Refuse}, {Kind: Hang}, {Kind: Freeze}, {Kind: Fail, Share: 0.5, Sticky: true},
		{Kind: Slow, Factor: 20}, {Kind: Surge, Factor: 5}, {Kind: Resize, Factor: 0.1},
	} {
		f.Route = "b"
		w := twoRoutes(f)
		w.AttemptTimeout, w.Routes[1].Workers, w.Routes[1].Latency.Mean = 100*ms, 4, 20*ms
		r := bare(t, w)
		a, b := byRoute(r)
		assert.Equal(t, []int{1000, 1000}, []int{a.Requests, a.Served}, f.Kind)
		assert.Equal(t, a, r.Select(Filter{Route: "a", Spared: true}), f.Kind)
		assert.Less(t, b.ServedShare(), 0.6, f.Kind)
	}
}

func TestAFreezeOfAllStopsEveryPool(t *testing.T) {
	w := twoRoutes(Fault{Kind: Freeze, At: 5 * second})
	w.Routes[0].NoLimit, w.Routes[1].Workers = true, 4
	a, b := byRoute(bare(t, w))
	assert.Equal(t, []int{500, 500}, []int{a.Served, b.Served})
}

func TestAClientSeesOnlyThePath(t *testing.T) {
	w := World{
		Duration: second, Server: calls(ms),
		Routes: []Route{{Name: "orders"}, {Name: "quick", Path: "/api/"}, {Name: "slow", Path: "/api/"}, {Name: "a b/c"}},
	}
	for _, name := range []string{"orders", "quick", "slow", "a b/c", ""} {
		w.Callers = append(w.Callers, Callers{Route: name, Rate: 1, Even: true})
	}
	var mu sync.Mutex
	seen := make(map[string]string)
	Measure(t, w, "", func(s Setup) (ExecuteFunc, error) {
		execute, err := FromPipeline(func(Setup) (*pipeline.Pipeline[int], error) { return pipeline.New[int](pipeline.Options{}) })(s)
		return func(ctx context.Context, op func(context.Context) error) error {
			return execute(ctx, func(ctx context.Context) error {
				mu.Lock()
				seen[Path(ctx)] = pipeline.Route(ctx)
				mu.Unlock()
				return op(ctx)
			})
		}, err
	})
	assert.Equal(t, map[string]string{"/orders/1000": "/orders", "/api/1001": "/api/", "/api/1002": "/api/", "/a%20b%2Fc/1003": "/a%20b%2Fc", "/": ""}, seen)
}

func TestAContextFromOutsideHasNoRequest(t *testing.T) {
	assert.Equal(t, "/", Path(t.Context()))
	assert.Nil(t, Stream(t.Context()))
	assert.Empty(t, Tenant(t.Context()))
	assert.Zero(t, Estimate(t.Context()))
}

func TestCallersArriveOnlyInTheirTime(t *testing.T) {
	w := steady(Fault{Kind: Surge, At: 3 * second, Factor: 2})
	w.Callers[0].At, w.Callers[0].For = 2*second, 2*second
	r := bare(t, w)
	assert.Equal(t, []int{300, 300}, []int{r.Requests, r.Select(Filter{From: 2 * second, To: 4 * second}).Requests})
	assert.InDelta(t, 20, w.Rate(), 1e-9)
}

func TestAFanOutNeedsAllOfItsCalls(t *testing.T) {
	w := steady(Fault{Kind: Fail, Share: 0.1})
	w.Callers[0].FanOut = 5
	r := bare(t, w)
	assert.Equal(t, 5*r.Requests, r.Calls)
	assert.InDelta(t, 0.59, r.ServedShare(), 0.05)
	assert.Equal(t, 10*ms, r.P99)
}

func TestAStreamLivesOnAfterItsCall(t *testing.T) {
	for name, c := range map[string]struct {
		leaveAfter, cutAfter, lasts time.Duration
		served                      int
	}{
		"to its end":               {0, time.Hour, 3010 * ms, 1000},
		"its caller leaves":        {second, time.Hour, second, 1000},
		"it leaves before a reply": {5 * ms, time.Hour, 5 * ms, 0},
		"the client cuts it":       {0, 2 * second, 2 * second, 0},
	} {
		w := steady()
		w.Server.Workers, w.Routes = 2, []Route{{Name: "chat", Stream: Latency{Mean: 3 * second}}}
		w.Callers[0].Route, w.Callers[0].CancelAfter = "chat", c.leaveAfter
		var total atomic.Int64
		r := Measure(t, w, "", stateless(func(ctx context.Context, op func(context.Context) error) error {
			began := time.Now()
			defer func() { total.Add(int64(time.Since(began))) }()
			ctx, cancel := context.WithTimeout(ctx, c.cutAfter)
			defer cancel()
			if err := op(ctx); err != nil {
				return err
			}
			return Stream(ctx)(ctx)
		}))
		assert.Equal(t, c.lasts, time.Duration(total.Load()/1000), name)
		assert.Equal(t, c.served, r.Served, name)
		assert.LessOrEqual(t, r.P99, 10*ms, name)
	}
}

func TestALoopDoesNotBurnThroughItsItems(t *testing.T) {
	batch := func(s Server, faults ...Fault) World {
		return World{Duration: 10 * second, Server: s, Callers: []Callers{{Workers: 1, Items: 1000}}, Faults: faults}
	}
	for _, kind := range []FaultKind{FailAtOnce, Refuse} {
		assert.Equal(t, 900, bare(t, batch(calls(10*ms), Fault{Kind: kind, For: 100 * ms})).Served, kind)
	}

	full := batch(Server{Latency: Latency{Mean: 10 * ms}, MaxInFlight: 1}, Fault{Kind: Freeze, For: 100 * ms})
	full.AttemptTimeout = 20 * ms
	assert.InDelta(t, 909, bare(t, full).Served, 1)

	rejecting := Measure(t, batch(calls(10*ms)), "", func(Setup) (ExecuteFunc, error) {
		began := time.Now()
		return func(ctx context.Context, op func(context.Context) error) error {
			if time.Since(began) < 100*ms {
				return outcome.ErrRejected
			}
			return op(ctx)
		}, nil
	})
	assert.Equal(t, []int{900, 100}, []int{rejecting.Served, rejecting.Rejected})
}

// losing fails every nth request for the path /a, and retries the others.
func losing(nth int64) Client {
	return func(s Setup) (ExecuteFunc, error) {
		var requests atomic.Int64
		execute, err := trying(2, 0)(s)
		return func(ctx context.Context, op func(context.Context) error) error {
			if pipeline.Route(ctx) == "/a" && requests.Add(1)%nth == 0 {
				return outcome.ErrRejected
			}
			return execute(ctx, op)
		}, err
	}
}

func TestAHealthyRouteThatLosesIsHarmWhateverTheGain(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*World)
		nth    int64
		loss   float64
	}{
		"five points":        {func(*World) {}, 20, 0.05},
		"four points":        {func(*World) {}, 25, 0.04},
		"a shared path":      {func(w *World) { w.Routes[1].Path = "/a" }, 20, 0},
		"too few requests":   {func(w *World) { w.Callers[0].Rate = 9 }, 10, 0},
		"not served in full": {func(w *World) { w.Faults[0].Route = "" }, 2, 0},
	} {
		w := twoRoutes(Fault{Kind: Fail, Share: 0.5, Route: "b"})
		c.change(&w)
		r := Run(t, w, losing(c.nth))
		route, loss := r.RouteLoss()
		assert.Positive(t, r.Gain(), name)
		assert.InDelta(t, c.loss, loss, 1e-9, name)
		assert.Equal(t, c.loss > 0, route == "a", name)
		assert.Equal(t, c.loss >= 0.05, r.Harmed(), name)
	}
}

func TestReportIsByRoute(t *testing.T) {
	r := Run(t, twoRoutes(Fault{Kind: Fail, Route: "b"}), losing(10))
	assert.InDelta(t, 0.45, r.ExtraLoad(), 1e-9)
	assert.Contains(t, r.String(), `
| Route | Requests | Served | Bare served | Rejected | p99  | Bare p99 | Calls/request |
| ---   | ---      | ---    | ---         | ---      | ---  | ---      | ---           |
| a     | 1000     | 90%    | 100%        | 100      | 10ms | 10ms     | 0.9           |
| b     | 1000     | 0%     | 0%          | 0        | -    | -        | 2             |

Gain: -5.0 points. Extra load: +45.0%.
`)
	assert.Zero(t, r.Select(Filter{Route: "typo"}).Requests)
}

func TestAQuotaMayBeOneTenantsAndGiveNoHint(t *testing.T) {
	w := steady()
	w.Server.Quota = Quota{Requests: 10, Period: second, FixedWindow: true, Tenant: "noisy", NoRetryAfter: true}
	w.Callers = []Callers{{Name: "noisy", Tenant: "noisy", Rate: 100, Even: true}, {Name: "other", Rate: 100, Even: true}}
	r := Measure(t, w, "", stateless(func(ctx context.Context, op func(context.Context) error) error {
		err := op(ctx)
		if err != nil {
			_, hinted := outcome.RetryAfter(err)
			assert.False(t, hinted)
			assert.Equal(t, outcome.KindOverloaded, outcome.KindOf(err))
			assert.ErrorIs(t, err, ErrOverQuota)
		}
		return err
	}))
	assert.Equal(t, []int{100, 1000, 900}, []int{r.Select(Filter{Callers: "noisy"}).Served, r.Select(Filter{Callers: "other"}).Served, r.OverQuota})
}
