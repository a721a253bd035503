package pipelinetest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/telemetry"
)

// rig runs the strategy between two layers of the check's. It is also the
// pipeline's clock: the bubble's, with a list of its timers.
type rig struct {
	clock.Clock
	pipeline *pipeline.Pipeline[int]
	parent   context.Context // of every execution
	drain    func()
	mu       sync.Mutex
	timers   []clock.Timer
}

func newRig(s pipeline.Strategy[int]) (*rig, error) {
	r := &rig{Clock: clock.System()}
	r.parent, r.drain = pipeline.WithDrain(context.Background())
	var err error
	r.pipeline, err = pipeline.New(pipeline.Options{}, s)
	return r, err
}

func (r *rig) NewTimer(d time.Duration) clock.Timer { return r.track(r.Clock.NewTimer(d)) }

func (r *rig) AfterFunc(d time.Duration, f func()) clock.Timer {
	return r.track(r.Clock.AfterFunc(d, f))
}

func (r *rig) track(t clock.Timer) clock.Timer {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timers = append(r.timers, t)
	return t
}

func (r *rig) timersStopped() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	running := 0
	for _, t := range r.timers {
		if t.Stop() {
			running++
		}
	}
	r.timers = nil
	if running > 0 {
		return fmt.Errorf("%d timer(s) on the pipeline's clock outlived Execute: stop each timer, and call the cancel function of WithTimeout", running)
	}
	return nil
}

// around builds e's own pipeline, so that its layers find e even when the
// strategy loses the context.
func (r *rig) around(e *execution) *pipeline.Pipeline[int] {
	outer := func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		if e.cancelOnEntry {
			e.cancel(errCause) // any earlier, and the pipeline would run no layer
		}
		return next.Call(ctx.WithContext(context.WithValue(ctx, executionKey{}, e)))
	}
	// The pipeline itself keeps a done context from the operation, so only a
	// layer can see such a call.
	probe := func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		defer e.leave()
		e.enter(ctx)
		return next.Call(ctx)
	}
	opts := pipeline.Options{
		Clock:      r,
		Randomizer: randomizer.Seeded(1),
		// A listener makes the strategy run its reporting code too.
		Listeners: []telemetry.Listener{telemetry.ListenerFunc(func(context.Context, telemetry.Event) {})},
	}
	p := pipeline.Must(pipeline.New(opts,
		pipeline.StrategyFunc[int](outer), r.pipeline.AsStrategy(), pipeline.StrategyFunc[int](probe)))
	return p.WithDiscard(e.discard)
}

type executionKey struct{}
