package pipelinetest

import (
	"context"
	"errors"
	"fmt"
)

var errStartedWhenDone = errors.New("the strategy started a call after its context was done: check ctx.Err before each further call, whatever the last error says")

func canceledBefore(c checker) error {
	return c.run(func(r *rig) error {
		e := r.start(&execution{script: succeed, cancelOnEntry: true})
		e.endsWithin(grace)
		if _, err := e.interrupt(); err != nil {
			return err
		}
		// One call is no fault: a strategy may leave the first check to the pipeline.
		switch seen := e.seen(); {
		case seen.runs > 0:
			return errors.New("the operation ran although the context was done: call next with a context derived from the one given")
		case len(seen.calls) > 1:
			return errStartedWhenDone
		case len(seen.calls) == 1:
			return e.reportsCancellation()
		}
		return nil
	})
}

func canceledDuringCall(c checker) error {
	return c.interrupted(hang, (*execution).reportsCancellation)
}

func canceledWithOpaqueError(c checker) error {
	opaque := func(ctx context.Context, n int) error {
		_ = hang(ctx, n)
		return errOpaque
	}
	return c.interrupted(opaque, func(e *execution) error {
		if errors.Is(e.out.Err, errOpaque) {
			return nil
		}
		return e.reportsCancellation()
	})
}

// passesFailures reports whether the strategy's error matches the operation's. Only then has it a last failure to keep.
func (c checker) passesFailures() (passes bool, err error) {
	err = c.run(func(r *rig) error {
		e, err := r.execute(fail)
		passes = err == nil && errors.Is(e.out.Err, errFailed)
		return err
	})
	return passes, err
}

func canceledDuringWait(c checker) error {
	passesFailures, err := c.passesFailures()
	if err != nil {
		return err
	}
	err = c.interrupted(fail, func(e *execution) error {
		if err := e.reportsCancellation(); err != nil {
			return err
		}
		if passesFailures && e.seen().runs > 0 && !errors.Is(e.out.Err, errFailed) {
			return fmt.Errorf("the error %q has lost the last failure: return outcome.Canceled(ctx, last)", e.out.Err.Error())
		}
		return nil
	})
	if err != nil {
		return during("in the wait after a failure", err)
	}
	return during("in a wait before the first call or after a result", c.run(func(r *rig) error {
		e := r.start(&execution{script: succeed})
		if running, err := e.interrupt(); err != nil || !running || e.out.Err == nil {
			return err
		}
		return e.reportsCancellation()
	}))
}

func successSurvivesCancellation(c checker) error {
	for _, value := range []int{1, 2, 3, 4, 5, 1001} {
		// A value that the strategy handles may rightly give way to the cancellation.
		var unhandled bool
		err := c.run(func(r *rig) error {
			e := r.start(&execution{script: succeed, offset: value - 1})
			err := e.finish()
			unhandled = err == nil && e.out.Err == nil && e.out.Value == value && e.seen().runs == 1
			return err
		})
		if err != nil {
			return err
		}
		if !unhandled {
			continue
		}
		return c.run(func(r *rig) error {
			e := r.start(&execution{script: after(patience, succeed), offset: value - 1})
			e.awaitOperation()
			if running, err := e.interrupt(); err != nil || !running || e.seen().runs != 1 || e.out.Err == nil {
				return err
			}
			return fmt.Errorf("the operation succeeded as the caller cancelled, and the success was overwritten with %q", e.out.Err.Error())
		})
	}
	return nil
}

// interrupted cancels an execution of s once the operation has started, and
// audits it unless it had ended by then.
func (c checker) interrupted(s script, audit func(*execution) error) error {
	return c.run(func(r *rig) error {
		e := r.start(&execution{script: s})
		e.awaitOperation()
		if running, err := e.interrupt(); err != nil || !running {
			return err
		}
		return audit(e)
	})
}

func (e *execution) reportsCancellation() error {
	switch err := e.out.Err; {
	case err == nil:
		return errors.New("the cancellation was turned into a success: a done context starts no fallback")
	case !errors.Is(err, context.Canceled):
		return fmt.Errorf("the error %q does not match context.Canceled: wrap with %%w, or return outcome.Canceled(ctx, last)", err.Error())
	case !errors.Is(err, errCause):
		return fmt.Errorf("the error %q has lost the context's cause: return outcome.Canceled(ctx, last)", err.Error())
	}
	return nil
}
