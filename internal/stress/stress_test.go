package stress

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// quick is the default number of executions, and enough to meet all of expected.
const quick = 12_000

var (
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first stack; the others count up from it")
	executions = flag.Int("executions", quick, "the least number of executions to run")
)

// size returns the number of executions to run. With -short that is too few to meet all of expected.
func size() int {
	if testing.Short() {
		return min(*executions, quick/6)
	}
	return *executions
}

// expected is what a run must have met, or it proves less than it seems to.
var expected = []string{
	"ran keyed breaker", "ran plain retry unheard", "ran plain breaker unheard", "queued at concurrency", "queued at rate",

	"system clock", "fake clock", "listeners", "no listeners", "probes", "no probes", "Execute", "Do", "holds", "no holds",
	"cache hit", "cache shared", "cache stale",
	"Configure", "Load", "refused Load", "discard", "inner execution", "lease outlived", "lease cut short",
	"panic in operation", "panic in hook", "panic in listener", "panic in discard", "panic in announcement",
	"Goexit in operation", "Goexit in hook", "Goexit in listener",

	"ended in success", "ended in handled result", "ended in panic", "ended in Goexit", "ended in failure",
	"ended in permanent failure", "ended in cancellation", "ended in drain", "ended in deadline", "ended in timeout", "ended in open circuit",
	"ended in full limiter", "ended in rate limit", "ended in empty budget", "ended in injected fault",
	"ended in cost above burst", "ended in max elapsed", "ended in failed wait", "ended in spent polls", "ended in spent wait",

	"OnRetry", "OnPanic", "OnTimeout", "OnFallback", "OnHedging", "OnBudgetExhausted", "OnRateLimiterRejected", "OnCircuitOpened",
	"OnLimiterPaused", "OnCircuitHalfOpened", "OnCircuitClosed", "OnCircuitRejected", "Chaos.OnLatency", "Chaos.OnFault", "Chaos.OnOutcome",

	"OnWarning", "OnCircuitWouldReject", "OnLimiterWouldReject", "OnHoldStarted", "OnHoldEnded", "OnEndpointDrained",
	"hold_open", "hold_closed", "drain", "release", "retries_off",
}

func TestRandomStacksKeepTheRules(t *testing.T) {
	met := make(map[string]int)
	seed := *firstSeed
	for ; met["execution"] < size(); seed++ {
		runSeed(t, seed, met)
	}
	t.Logf("%d executions of %d stacks, from seed %d", met["execution"], seed-*firstSeed, *firstSeed)
	for _, what := range slices.Sorted(maps.Keys(met)) {
		t.Logf("%9d %s", met[what], what)
	}
	if size() >= quick {
		for _, k := range kinds[any]() {
			assert.Positive(t, met["ran "+k.name], "the run never met a %s", k.name)
		}
		for _, what := range expected {
			assert.Positive(t, met[what], "the run never met: %s", what)
		}
	}
}

// runSeed runs one world, adds what it met to met, and stops the test on a fault.
func runSeed(t *testing.T, seed uint64, met map[string]int) {
	w := newWorld(seed)
	// Virtual time cannot tell that a goroutine is stuck on a lock.
	watchdog := time.AfterFunc(2*time.Minute, func() { panic("deadlock or endless loop\n" + w.report()) })
	defer watchdog.Stop()
	defer func() {
		if p := recover(); p != nil { // how synctest reports goroutines that never end
			w.failf("a goroutine is left: %v", p)
		}
		if t.Failed() || len(w.faults) > 0 { // the race detector fails t by itself
			t.Fatal(w.report())
		}
	}()
	synctest.Test(t, func(*testing.T) { w.run() })
	for what, n := range w.met {
		met[what] += n
	}
}

func (w *world) report() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprintf("seed %d\n%s\n\n%s\n\nreplay: go test -race ./internal/stress -count 100 -executions 1 -seed %[1]d",
		w.seed, strings.Join(w.faults, "\n"), strings.Join(w.outline, "\n"))
}
