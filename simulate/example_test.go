package simulate_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
)

// A world runs inside a test: see [simulate.Run]. This fits a named one to a service.
func Example() {
	world, err := simulate.Scenario("surge")
	if err != nil {
		fmt.Println(err)
		return
	}
	world = world.Scaled(500, 40*time.Millisecond)
	fmt.Println("workers:", world.Server.Workers)
	fmt.Println("capacity:", world.Server.Capacity())
	fmt.Println("surge at:", world.Faults[0].At)

	world.Faults[0].Factor = -1
	fmt.Println(world.Validate())
	// Output:
	// workers: 40
	// capacity: 1000
	// surge at: 5s
	// Faults[0].Factor is -1: must be above 0 and at most 10000
}

const recorded = `time,duration,route
2026-03-01T09:00:00.000Z,12ms,orders
2026-03-01T09:00:00.400Z,1.5,reports
2026-03-01T09:00:00.410Z,,orders
`

func ExampleReadTrace() {
	trace, err := simulate.ReadTrace(strings.NewReader(recorded))
	fmt.Println(trace, err)
	// Output: [{0s 12ms orders} {400ms 1.5s reports} {410ms 0s orders}] <nil>
}

// The manual shows the tests below.

func newUsersPipeline(s simulate.Setup) (*pipeline.Pipeline[string], error) {
	opts := standard.Defaults[string]()
	opts.AttemptTimeout = cmp.Or(s.AttemptTimeout, opts.AttemptTimeout)
	return pipeline.New(pipeline.Options{Randomizer: s.Randomizer}, standard.New(opts))
}

func TestUsersRecoverFromAStall(t *testing.T) {
	world, err := simulate.Scenario("stall")
	if err != nil {
		t.Fatal(err)
	}
	world = world.Scaled(200, 50*time.Millisecond) // requests a second, and latency

	report := simulate.Run(t, world, simulate.FromPipeline(newUsersPipeline))
	t.Logf("\n%v", report)
	if report.Harmed() || !report.Recovered || report.Recovery > 2*time.Second {
		t.Errorf("served %+.1f points, and took %v to recover", 100*report.Gain(), report.Recovery)
	}
}

func TestCheckoutOutlastsASale(t *testing.T) {
	world := simulate.World{
		Name:           "sale",
		Duration:       40 * time.Second,
		AttemptTimeout: time.Second,
		Server: simulate.Server{
			Workers: 10,
			Latency: simulate.Latency{Mean: 50 * time.Millisecond, Shape: simulate.LogNormal, Spread: 0.5},
		},
		Callers: []simulate.Callers{
			{Name: "shoppers", Rate: 80, CancelAfter: 2 * time.Second},
			{Name: "export", Workers: 2, Items: 500},
		},
		Faults: []simulate.Fault{{Kind: simulate.Surge, At: 10 * time.Second, For: 15 * time.Second, Factor: 5}},
	}
	report := simulate.Run(t, world, simulate.FromFile("testdata/pipelines.yaml", "checkout"))

	sale := report.Select(simulate.Filter{From: 15 * time.Second, To: 25 * time.Second})
	if sale.Goodput < 0.8*world.Server.Capacity() {
		t.Errorf("served %.0f requests a second in the sale\n%v", sale.Goodput, report)
	}
}

func TestOrdersAreServedWhileReportsFail(t *testing.T) {
	world := simulate.World{
		Duration: time.Minute,
		Routes: []simulate.Route{
			{Name: "orders", Latency: simulate.Latency{Mean: 20 * time.Millisecond}},
			{Name: "reports", Latency: simulate.Latency{Mean: 400 * time.Millisecond}, Workers: 10},
		},
		Callers: []simulate.Callers{{Route: "orders", Rate: 50}, {Route: "reports", Rate: 5}},
		Faults:  []simulate.Fault{{Kind: simulate.Fail, Route: "reports", At: 20 * time.Second, For: 20 * time.Second}},
	}
	report := simulate.Run(t, world, simulate.FromPipeline(newUsersPipeline))
	if orders := report.Select(simulate.Filter{Route: "orders"}); orders.ServedShare() < 0.99 {
		t.Errorf("served %d of %d orders\n%v", orders.Served, orders.Requests, report)
	}
}

func TestUsersPipelineBearsRecordedTraffic(t *testing.T) {
	file := strings.NewReader(recorded)
	trace, err := simulate.ReadTrace(file)
	if err != nil {
		t.Fatal(err)
	}
	world := simulate.World{
		Duration: trace[len(trace)-1].At + time.Second,
		Server:   simulate.Server{Workers: 2, Latency: simulate.Latency{Mean: 20 * time.Millisecond}},
		Routes:   []simulate.Route{{Name: "orders"}, {Name: "reports"}},
		Callers:  []simulate.Callers{{Trace: trace, CancelAfter: 5 * time.Second}},
	}
	if report := simulate.Run(t, world, simulate.FromPipeline(newUsersPipeline)); report.Harmed() {
		t.Errorf("worse than a bare call\n%v", report)
	}
}

func TestUsersPipelineDoesNoHarm(t *testing.T) {
	if testing.Short() {
		t.Skip("other tests run CheckNoHarm")
	}
	simulate.CheckNoHarm(t, simulate.FromPipeline(newUsersPipeline), 1, 3) // three worlds, from seed 1
}

func newServerLimit(simulate.Setup) (*pipeline.Pipeline[any], error) {
	opts := limiter.AdaptiveDefaults()
	opts.Tenant = simulate.Tenant
	return pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[any]{Limiter: limiter.NewAdaptive(opts)}))
}

func TestQuietTenantsAreServedBesideANoisyOne(t *testing.T) {
	if testing.Short() {
		t.Skip("bench/scenarios runs this world too")
	}
	world, err := simulate.Scenario("server-tenants")
	if err != nil {
		t.Fatal(err)
	}
	world = world.Scaled(100, 40*time.Millisecond)
	report := simulate.Run(t, world, simulate.FromPipeline(newServerLimit))
	if quiet := report.Select(simulate.Filter{From: world.MeasureFrom, Callers: "quiet"}); quiet.ServedShare() < 0.99 {
		t.Errorf("served %d of %d\n%v", quiet.Served, quiet.Requests, report)
	}
}
