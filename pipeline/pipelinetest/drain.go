package pipelinetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

const (
	// crowd is more executions than there are permits, so that some must wait.
	crowd = 130
	// lateness is how long a call that is in flight at the drain goes on.
	lateness = 100 * time.Millisecond
)

func drain(c checker) error {
	if err := c.run(drainInFlight); err != nil {
		return during("when the caller drains during a call", err)
	}
	passesFailures, err := c.passesFailures()
	if err != nil {
		return err
	}
	for _, w := range []workload{{"fails", fail}, {"succeeds", succeed}, {"fails late", after(lateness, fail)}} {
		for _, executions := range []int{1, crowd} {
			err := c.run(func(r *rig) error { return drainAll(r, w.script, executions, passesFailures) })
			if err != nil {
				return during(fmt.Sprintf("when %d caller(s) drain and the operation %s", executions, w.name), err)
			}
		}
	}
	return nil
}

// drainInFlight drains an execution whose operation is waiting for its context.
func drainInFlight(r *rig) error {
	running := make(chan context.Context, maxCalls)
	e := r.start(&execution{script: func(ctx context.Context, n int) error {
		running <- ctx
		return hang(ctx, n)
	}})
	e.awaitOperation()
	synctest.Wait()
	var cut error
	if len(running) > 0 {
		ctx := <-running
		live := ctx.Err() == nil
		r.drain()
		synctest.Wait()
		if live && ctx.Err() != nil {
			cut = errors.New("the drain cancelled the call: let a call in flight finish")
		}
	}
	_, err := e.interrupt()
	return errors.Join(cut, err)
}

// drainAll starts executions of s, and drains them when each is in a call or a wait.
func drainAll(r *rig, s script, executions int, passesFailures bool) (err error) {
	all := make([]*execution, executions)
	for i := range all {
		all[i] = r.start(&execution{script: s, offset: i * valueStride})
	}
	synctest.Wait()
	running := slices.DeleteFunc(all, func(e *execution) bool { return closed(e.done) })
	before := make([]record, len(running))
	for i, e := range running {
		before[i] = e.seen()
	}
	r.drain()
	time.Sleep(lateness + grace) // One execution may be waiting to share the outcome of another's call.
	synctest.Wait()
	for i, e := range running {
		err = cmp.Or(err, e.stoppedByDrain(before[i], passesFailures))
	}
	for _, e := range running {
		_, stuck := e.interrupt()
		err = cmp.Or(err, stuck)
	}
	return err
}

// stoppedByDrain audits an execution that was running at the drain, once its calls have had time to end.
func (e *execution) stoppedByDrain(before record, passesFailures bool) error {
	const advice = "return outcome.Canceled(ctx, last)"
	if !closed(e.done) {
		return errors.New("the context is draining but Execute does not return: wait with Context.Sleep, or select on Draining")
	}
	seen, err := e.seen(), e.out.Err
	switch {
	case len(seen.calls) > len(before.calls):
		return errors.New("the strategy made a call after the drain: test MayRetry before each further call, and select on Draining in a queue")
	case before.inFlight > 0 || before.runs == 0 || len(seen.produced) > 0 && err == nil:
		return nil // It was in no wait, or has no failure of its own to tell of.
	case err == nil && e.out.Value == 0:
		return errors.New("the drain was turned into a success: ctx.Err is nil then, so " + advice)
	case err != nil && !errors.Is(err, outcome.ErrDrained):
		return fmt.Errorf("the error %q does not match outcome.ErrDrained: %s", err.Error(), advice)
	case err != nil && len(seen.produced) == 0 && passesFailures && !errors.Is(err, errFailed):
		return fmt.Errorf("the error %q has lost the last failure: %s", err.Error(), advice)
	}
	return nil
}
