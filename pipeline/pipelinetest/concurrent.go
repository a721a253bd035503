package pipelinetest

import (
	"cmp"
	"time"
)

const (
	callers = 32
	// valueStride keeps apart the values of executions that overlap.
	valueStride = 1000
)

// concurrentUse overlaps executions of every workload, and cancels some of
// them, which may by then be in a queue.
func concurrentUse(c checker) error {
	return during("when executions overlap", c.run(func(r *rig) error {
		loads := workloads()
		all := make([]*execution, callers)
		for i := range all {
			all[i] = r.start(&execution{script: after(time.Millisecond, loads[i%len(loads)].script), offset: valueStride * i})
		}
		for i := callers - 1; i > 0; i -= 3 {
			if _, err := all[i].interrupt(); err != nil {
				return err
			}
		}
		for _, e := range all {
			if err := e.finish(); err != nil {
				return err
			}
		}
		for _, e := range all {
			if err := cmp.Or(e.keptContextValues(), e.valuesOwned(), e.leftNothing()); err != nil {
				return err
			}
		}
		return r.timersStopped()
	}))
}
