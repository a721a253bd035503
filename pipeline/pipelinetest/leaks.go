package pipelinetest

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

const (
	// rounds is the largest number of permits whose loss is noticed.
	rounds = 128
	// rest is long enough for a circuit to allow a probe and a bucket to refill.
	rest = 48 * time.Hour
)

// nothingOutlivesExecute does not look for goroutines, since checker.run does that in every scenario.
func nothingOutlivesExecute(c checker) error {
	err := c.everyWorkload(func(r *rig, e *execution) error { return cmp.Or(e.leftNothing(), r.timersStopped()) })
	if err != nil {
		return err
	}
	return during("when callers cancel", c.keepsAdmitting(func(r *rig) error {
		e := r.start(&execution{script: hang})
		e.awaitOperation()
		_, err := e.interrupt()
		return err
	}))
}

func (e *execution) leftNothing() error {
	seen := e.seen()
	if seen.abandoned > 0 {
		return fmt.Errorf("%d call(s) outlived Execute: cancel them and wait for them", seen.abandoned)
	}
	for _, ctx := range seen.calls {
		if done := ctx.Done(); done != nil && done != e.ctx.Done() && !closed(done) {
			return errors.New("a child context outlived Execute: defer its cancel function")
		}
	}
	return nil
}

// keepsAdmitting finds permits that are not returned after a mishap. Failures
// come first, so that the mishaps also meet a circuit's probes.
func (c checker) keepsAdmitting(mishap func(*rig) error) error {
	return c.run(func(r *rig) error {
		if ok, err := r.admits(); !ok {
			return err
		}
		for range rounds {
			if _, err := r.execute(fail); err != nil {
				return err
			}
		}
		for range rounds {
			time.Sleep(rest)
			if err := mishap(r); err != nil {
				return err
			}
		}
		if ok, err := r.admits(); ok || err != nil {
			return err
		}
		return errors.New("the strategy admits no calls afterwards: return each permit in a deferred call")
	})
}

// admits tries many times, since a strategy may skip calls at random.
func (r *rig) admits() (bool, error) {
	for range rounds {
		time.Sleep(rest)
		if e, err := r.execute(succeed); err != nil || e.seen().runs > 0 {
			return err == nil, err
		}
	}
	return false, nil
}
