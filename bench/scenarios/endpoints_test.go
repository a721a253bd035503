package scenarios

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/bench/scenarios/internal/report"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/hedge"
)

// shareOfCalls returns the part of the calls from the given time on that went to the named endpoints.
func shareOfCalls(r simulate.Result, from time.Duration, names ...string) (share float64) {
	for _, name := range names {
		share += float64(r.Select(simulate.Filter{From: from, Endpoint: name}).Calls)
	}
	return share / float64(r.Select(simulate.Filter{From: from}).Calls)
}

// worstShare returns how far an endpoint's share of the calls was from what its weight asks, at most.
func worstShare(r simulate.Result) (worst float64) {
	total := 0
	for _, e := range r.World.Endpoints {
		total += max(e.Weight, 1)
	}
	for _, e := range r.World.Endpoints {
		off := shareOfCalls(r, 0, e.Name)*float64(total)/float64(max(e.Weight, 1)) - 1
		worst = max(worst, off, -off)
	}
	return worst
}

func duringFault(r simulate.Result) simulate.Figures {
	f := r.World.Faults[0]
	if f.For == 0 {
		return r.Select(simulate.Filter{From: f.At})
	}
	return r.Select(simulate.Filter{From: f.At, To: f.At + f.For})
}

// failingBy returns w with every fault of the given kind, and if cold, from the start.
func failingBy(w simulate.World, kind simulate.FaultKind, cold bool) simulate.World {
	w.Faults = append([]simulate.Fault(nil), w.Faults...)
	for i := range w.Faults {
		if w.Faults[i].Kind = kind; cold {
			w.Faults[i].At = 0
		}
	}
	return w
}

func TestEndpointsThatAreHealthyGetTheirShares(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"endpoints-healthy", "endpoints-weighted"} {
		t.Run(name, func(t *testing.T) {
			atEveryScale(t, name, func(t *testing.T, w simulate.World, _ scale) {
				w.Server.Latency.Shape = simulate.Exponential
				assert.LessOrEqual(t, worstShare(measure(t, holdfast, w)), 0.25)
			})
		})
	}
}

func TestEndpointsHideOneThatIsBad(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"endpoints-one-fails", "endpoints-one-hangs", "endpoints-one-slow"} {
		t.Run(name, func(t *testing.T) {
			atEveryScale(t, name, func(t *testing.T, w simulate.World, s scale) {
				if s.size < 1 && w.Faults[0].Kind == simulate.Slow {
					t.Skip("the calls that look for a recovery are over 1% of so few")
				}
				for _, cold := range []bool{false, true} {
					r := measure(t, holdfast, failingBy(w, w.Faults[0].Kind, cold))
					assert.GreaterOrEqual(t, duringFault(r).ServedShare(), 0.9999, "cold: %v", cold)
					assert.LessOrEqual(t, shareOfCalls(r, r.World.Faults[0].At, "a"), 0.01, "cold: %v", cold)
					assert.LessOrEqual(t, duringFault(r).P99, w.Server.Latency.Mean*3/2, "cold: %v", cold)
				}
			})
		})
	}
}

func TestEndpointsLeaveAllToTheLastGoodOne(t *testing.T) {
	atEveryScale(t, "endpoints-one-left", func(t *testing.T, w simulate.World, _ scale) {
		for _, cold := range []bool{false, true} {
			f := duringFault(measure(t, holdfast, failingBy(w, simulate.FailAtOnce, cold)))
			assert.GreaterOrEqual(t, f.ServedShare(), 0.999, "cold: %v", cold)
			assert.LessOrEqual(t, f.CallsPerRequest(), 1.05, "cold: %v", cold)
		}
	})
}

func afterOutage(r simulate.Result, wait time.Duration) simulate.Figures {
	return r.Select(simulate.Filter{From: r.World.Faults[0].At + r.World.Faults[0].For + wait})
}

func TestEndpointsThatAreAllDownAreProbedAsOne(t *testing.T) {
	atEveryScale(t, "endpoints-outage", func(t *testing.T, w simulate.World, s scale) {
		most, wait := 0.1, s.of(2*second)
		if s.time < 1 {
			// The breaker's quarter of a second to open, and its breaks, do not shrink with the world.
			most, wait = 0.16, 600*ms
		}
		for _, n := range []int{5, 1000} {
			r := measure(t, holdfast, withEndpoints(w, n))
			assert.LessOrEqual(t, duringFault(r).CallsPerRequest(), most, "%d endpoints", n)
			assert.GreaterOrEqual(t, afterOutage(r, wait).ServedShare(), 0.999, "%d endpoints", n)
		}
	})
}

func TestEndpointsOfASecondRegionStandIn(t *testing.T) {
	atEveryScale(t, "endpoints-regions", func(t *testing.T, w simulate.World, s scale) {
		for _, kind := range []simulate.FaultKind{simulate.FailAtOnce, simulate.Hang} {
			r := measure(t, holdfast, failingBy(w, kind, false))
			assert.GreaterOrEqual(t, r.ServedShare(), 0.999, kind)
			assert.Zero(t, shareOfCalls(r, w.Faults[0].At+w.Faults[0].For+s.of(40*second), "d", "e"), kind)
		}
	})
}

func withEndpoints(w simulate.World, n int) simulate.World {
	w.Endpoints = nil
	for i := range n {
		w.Endpoints = append(w.Endpoints, balancer.Endpoint{Name: fmt.Sprint("replica-", i)})
	}
	return w
}

// holdfastQuantileHedge makes two hedges at the 95th percentile, over the world's pool or five endpoints.
func holdfastQuantileHedge(s simulate.Setup) (simulate.ExecuteFunc, error) {
	opts := hedge.Defaults[any]()
	opts.MaxHedgedAttempts, opts.Quantile = 2, 0.95
	pool := balancer.NewPool(balancer.PoolOptions{Endpoints: withEndpoints(simulate.World{}, 5).Endpoints})
	both := pipeline.Must(pipeline.New(pipeline.Options{}, hedge.New(opts), balancer.New(balancer.Options[any]{Pool: pool})))
	return through(s, both.AsStrategy())
}

func TestAHedgeFindsItsOwnDelay(t *testing.T) {
	t.Parallel()
	p999, extra := hedging(t, holdfastQuantileHedge, 0.02)
	assert.LessOrEqual(t, p999, 25*ms)
	assert.LessOrEqual(t, extra, 0.03)
	_, extra = hedging(t, holdfastQuantileHedge, 1)
	assert.LessOrEqual(t, extra, 0.07)
}

func endpointTable(t *testing.T) string {
	var rows [][]string
	row := func(name, target string, figures func(simulate.Result) string) {
		w := scenario(t, "endpoints-"+name)
		rows = append(rows, []string{"`" + w.Name + "`", target, figures(measure(t, holdfast, w)), figures(measure(t, simulate.Bare, w))})
	}
	for _, name := range []string{"healthy", "weighted"} {
		row(name, "Shares within 25%", func(r simulate.Result) string { return formatShare(worstShare(r)) })
	}
	for _, name := range []string{"one-fails", "one-hangs", "one-slow"} {
		row(name, "99.99% served, 1% of calls to it, p99 30 ms", func(r simulate.Result) string {
			f := duringFault(r)
			return fmt.Sprintf("%.2f%%, %.2f%%, %d ms", 100*f.ServedShare(), 100*shareOfCalls(r, r.World.Faults[0].At, "a"), f.P99.Milliseconds())
		})
	}
	row("one-left", "99.9% served, 1.05 calls per request", func(r simulate.Result) string {
		return fmt.Sprintf("%.2f%%, %.3f", 100*duringFault(r).ServedShare(), duringFault(r).CallsPerRequest())
	})
	row("outage", "0.1 calls per request, 99.9% served 2 s after", func(r simulate.Result) string {
		return fmt.Sprintf("%.3f, %.2f%%", duringFault(r).CallsPerRequest(), 100*afterOutage(r, 2*second).ServedShare())
	})
	row("regions", "99.9% served, back in 40 s", func(r simulate.Result) string {
		end, back := r.World.Faults[0].At+r.World.Faults[0].For, time.Duration(0)
		for shareOfCalls(r, end+back, "d", "e") > 0 {
			back += second
		}
		return fmt.Sprintf("%.2f%%, %.0f s", 100*r.ServedShare(), back.Seconds())
	})
	return report.Table([]string{"Scenario", "Target", "Holdfast", "Bare call"}, rows...)
}
