package simulate_test

import (
	"cmp"
	"fmt"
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

func TestUsersPipelineDoesNoHarm(t *testing.T) {
	simulate.CheckNoHarm(t, simulate.FromPipeline(newUsersPipeline), 1, 3) // three worlds, from seed 1
}

func newServerLimit(simulate.Setup) (*pipeline.Pipeline[any], error) {
	opts := limiter.AdaptiveDefaults()
	opts.Tenant = simulate.Tenant
	return pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[any]{Limiter: limiter.NewAdaptive(opts)}))
}

func TestQuietTenantsAreServedBesideANoisyOne(t *testing.T) {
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
