package pipelinetest

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// Check tests a strategy against the rules that every strategy must follow, one
// subtest for each. It runs them in [testing/synctest], so delays take no real
// time; do not call it from inside a bubble. Run it with the race detector.
//
// newStrategy is called many times, inside the bubble. It must return a fresh
// strategy that shares no state with the others and does no real I/O.
//
// The operation fails with errors of its own, or returns the number of the call
// within its execution: 1, then 2, and so on. In concurrent use, each execution
// adds another multiple of 1000. Have a strategy that handles results match the
// first few, say those below 3, and have one that supplies values supply zero or
// negative ones.
//
// A strategy may repeat, overlap, delay, reject or skip calls, and may replace
// outcomes. A rule that it gives no occasion to break passes.
//
// Check notices lost permits only if the strategy has at most 128, and sees a child
// context only if it is passed to Next.Call or has a timer on the pipeline's clock.
// A strategy that spins, or holds a mutex across a call or a wait, fails after 30
// seconds of real time. A panic on a goroutine that nothing recovers ends the test
// binary.
func Check(t *testing.T, newStrategy func() pipeline.Strategy[int]) {
	t.Helper()
	for _, r := range rules() {
		t.Run(r.name, func(t *testing.T) {
			c := checker{t: t, newStrategy: newStrategy, stall: 30 * time.Second}
			if err := r.check(c); err != nil {
				t.Error(err)
			}
		})
	}
}

type rule struct {
	name  string
	check func(checker) error
}

func rules() []rule {
	return []rule{
		{"CanceledBefore", canceledBefore},
		{"CanceledDuringCall", canceledDuringCall},
		{"CanceledWithOpaqueError", canceledWithOpaqueError},
		{"CanceledDuringWait", canceledDuringWait},
		{"Drain", drain},
		{"SuccessSurvivesCancellation", successSurvivesCancellation},
		{"UnrepeatableRunsOnce", unrepeatableRunsOnce},
		{"PanicAndGoexit", panicAndGoexit},
		{"ResultsHaveOneOwner", resultsHaveOneOwner},
		{"NothingOutlivesExecute", nothingOutlivesExecute},
		{"ContextValues", contextValues},
		{"ConcurrentUse", concurrentUse},
	}
}

// checker runs scenarios. They return errors rather than fail t, so that the
// rules can themselves be tested.
type checker struct {
	t           *testing.T
	newStrategy func() pipeline.Strategy[int]
	stall       time.Duration // of real time, for what a bubble cannot see
}

// run gives scenario a fresh strategy in a bubble of its own.
func (c checker) run(scenario func(*rig) error) error {
	verdict, ended := make(chan error, 1), make(chan any, 1)
	go func() {
		// Test panics if goroutines are still blocked when the bubble ends.
		defer func() { ended <- recover() }()
		synctest.Test(c.t, func(*testing.T) { verdict <- c.play(scenario) })
	}()
	watchdog := time.NewTimer(c.stall)
	defer watchdog.Stop()
	select {
	case <-watchdog.C:
		return fmt.Errorf("no progress in %v of real time: the strategy spins, waits for I/O, or holds a mutex across a call or a wait", c.stall)
	case deadlock := <-ended:
		select {
		case err := <-verdict:
			if err == nil && deadlock != nil {
				return fmt.Errorf("a goroutine outlived Execute (%v)", deadlock)
			}
			return err
		default:
			return errors.New("newStrategy did not return")
		}
	}
}

func (c checker) play(scenario func(*rig) error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("building the strategy panicked: %v", v)
		}
	}()
	r, err := newRig(c.newStrategy())
	if err != nil {
		return err
	}
	return scenario(r)
}

// during says in which circumstances err, if any, came about.
func during(circumstances string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", circumstances, err)
}
