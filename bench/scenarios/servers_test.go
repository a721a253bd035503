package scenarios

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/bench/scenarios/internal/report"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// A serverCase is a scenario of a server, and the share of each named group of callers that
// must be served. A case that names none is held to the target for an overload.
type serverCase struct {
	name   string
	shares []groupShare
}

type groupShare struct {
	callers string
	least   float64
}

// In an overload, this share of the capacity must be kept, with a p99 of at most this many idle ones.
const leastGoodput, mostP99 = 0.9, 3.0

func serverCases() []serverCase {
	return []serverCase{
		{name: "server-surge"},
		{name: "server-flood"},
		{name: "server-cold"},
		{name: "server-thrash"},
		{name: "server-long"},
		{name: "server-shrink"},
		{name: "server-grow"},
		{"server-priority", []groupShare{{"critical", 0.999}, {"normal", 0.98}}},
		{"server-tenants", []groupShare{{"quiet", 0.99}}},
		{"server-uneven", []groupShare{{"", 0.999}}},
		{"server-slower", []groupShare{{"", 0.99}}},
		{"server-streams", []groupShare{{"", 0.999}}},
		{"server-step", []groupShare{{"", 0.999}}},
		{"server-bursts", []groupShare{{"", 0.999}}},
	}
}

// overloadFigures returns the goodput as a share of the final capacity, and the p99 as a
// multiple of that of a call that does not wait.
func overloadFigures(r simulate.Result) (goodput, p99 float64) {
	server := r.World.Server
	for _, f := range r.World.Faults {
		if f.Kind == simulate.Resize {
			server.Workers = max(int(math.Round(f.Factor*float64(server.Workers))), 1)
		}
	}
	const z99 = 2.326 // This is the 99th percentile of the normal distribution.
	sigma := server.Latency.Spread
	return r.Goodput / server.Capacity(), r.P99.Seconds() / (server.Latency.Mean.Seconds() * math.Exp(z99*sigma-sigma*sigma/2))
}

// judge returns the figures of r as text, and whether they meet the target.
func (c serverCase) judge(r simulate.Result) (figures string, met bool) {
	if c.shares == nil {
		goodput, p99 := overloadFigures(r)
		if r.Served == 0 {
			return formatShare(goodput), false
		}
		return fmt.Sprintf("%.0f%%, %.1f×", 100*goodput, p99), goodput >= leastGoodput && p99 <= mostP99
	}
	met = true
	var texts []string
	for _, g := range c.shares {
		served := r.Select(simulate.Filter{From: r.World.MeasureFrom, Callers: g.callers}).ServedShare()
		texts, met = append(texts, formatShare(served)), met && served >= g.least
	}
	return strings.Join(texts, ", "), met
}

func (c serverCase) target() string {
	if c.shares == nil {
		return fmt.Sprintf("%s, %.1f×", formatShare(leastGoodput), mostP99)
	}
	var texts []string
	for _, g := range c.shares {
		texts = append(texts, strings.TrimSuffix(formatShare(g.least)+" of "+g.callers, " of "))
	}
	return strings.Join(texts, ", ") + " served"
}

func serverTable(t *testing.T) string {
	header := []string{"Scenario", "Target"}
	for _, l := range serverLimiters() {
		header = append(header, l.name)
	}
	var rows [][]string
	for _, c := range serverCases() {
		row := []string{"`" + c.name + "`", c.target()}
		for _, l := range serverLimiters() {
			figures, _ := c.judge(measure(t, l.client, scenario(t, c.name)))
			row = append(row, figures)
		}
		rows = append(rows, row)
	}
	return report.Table(header, rows...)
}

func TestServersMeetTheirTargetsWithNoSettings(t *testing.T) {
	t.Parallel()
	for _, c := range serverCases() {
		if testing.Short() && !slices.Contains([]string{"server-shrink", "server-priority", "server-tenants", "server-slower", "server-streams"}, c.name) {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			atScales(t, c.name, nil, func(t *testing.T, w simulate.World, s scale) {
				if c.name == "server-long" && s.size > 1 {
					w = scale{0.8, 1}.apply(w) // This is as many requests as a world may have.
				}
				figures, met := c.judge(measure(t, holdfastMiddleware, w))
				assert.True(t, met, "%s, and the target is %s", figures, c.target())
			})
		})
	}
}

func TestServersWhoseHandlersReturnWhenTheCallerLeaves(t *testing.T) {
	t.Parallel()
	for _, c := range serverCases() {
		if c.name == "server-long" || testing.Short() && c.name != "server-surge" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := scenario(t, c.name, func(w *simulate.World) { w.Server.IgnoresContext = false })
			for name, client := range map[string]simulate.Client{"limiter": holdfastLimiter, "middleware": holdfastMiddleware} {
				figures, met := c.judge(measure(t, client, w))
				assert.True(t, met, "%s: %s, and the target is %s", name, figures, c.target())
			}
		})
	}
}

// Each request that is in flight or queued holds a goroutine, so their number bounds the memory.
// The server works off the calls from before the limit first, though their callers have left.
func TestAHundredTimesCapacityLeavesFewRequestsInside(t *testing.T) {
	if testing.Short() {
		t.Skip("sends 900,000 requests")
	}
	t.Parallel()
	w := scenario(t, "server-flood", workers(8), rate(100), func(w *simulate.World) {
		w.Duration, w.MeasureFrom, w.Faults[0].At, w.Faults[0].Factor = 50*second, 35*second, 5*second, 200
	})
	var inside, most, mostLater atomic.Int64
	r := measure(t, func(s simulate.Setup) (simulate.ExecuteFunc, error) {
		execute, err := holdfastLimiter(s)
		began := time.Now()
		return func(ctx context.Context, op func(context.Context) error) error {
			n, peak := inside.Add(1), &most
			defer inside.Add(-1)
			if time.Since(began) >= w.MeasureFrom {
				peak = &mostLater
			}
			peak.Store(max(peak.Load(), n))
			return execute(ctx, op)
		}, err
	}, w)
	t.Logf("of %d requests a second, at most %d were inside, and %d after 30 seconds; %s of capacity",
		int(100*w.Server.Capacity()), most.Load(), mostLater.Load(), formatShare(shareOfCapacity(r)))
	assert.Less(t, most.Load(), int64(2*limiter.AdaptiveDefaults().MaxQueue))
	assert.Less(t, mostLater.Load(), int64(500))
	assert.GreaterOrEqual(t, shareOfCapacity(r), leastGoodput)
}
