// Package chaos injects latency, errors and results into a share of calls, to
// show how the layers around it and their callers cope.
//
// Put it last in a pipeline, where it stands in for the dependency. It draws from
// the pipeline's randomizer and waits on the pipeline's clock, so a test can
// repeat a run. A [Switch] turns it on and off at run time.
package chaos

import (
	"errors"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// Names of the events. All are Information.
const (
	// OnLatency precedes an injected wait, whose length is the event's Delay.
	OnLatency = "Chaos.OnLatency"
	// OnFault is the event of an injected error.
	OnFault = "Chaos.OnFault"
	// OnOutcome is the event of an injected result.
	OnOutcome = "Chaos.OnOutcome"
)

// ErrInjected is an error to inject when any failure will do.
var ErrInjected = errors.New("chaos: injected failure")

// New returns a chaos strategy. [pipeline.New] reports invalid options.
//
// A done context gets no injection, and ends an injected wait with an
// [*outcome.CanceledError]. A call with both latency and an error or result reports
// two events.
func New[T any](opts Options[T]) pipeline.Strategy[T] { return &strategy[T]{opts} }

type strategy[T any] struct{ Options[T] }

func (s *strategy[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	in, ok := s.pick(ctx)
	if !ok {
		return next.Call(ctx)
	}
	if in.Latency > 0 && ctx.Err() == nil {
		s.announce(Injected{Context: ctx, Event: OnLatency, Latency: in.Latency})
	}
	if err := ctx.Sleep(in.Latency); err != nil {
		return outcome.Outcome[T]{Err: err}
	}
	switch {
	case in.Err != nil:
		s.announce(Injected{Context: ctx, Event: OnFault, Err: in.Err})
		return outcome.Outcome[T]{Err: in.Err}
	case in.Result != nil:
		s.announce(Injected{Context: ctx, Event: OnOutcome})
		// Made last, so that no cancellation or panic can leave it without an owner.
		return outcome.Outcome[T]{Value: in.Result()}
	}
	return next.Call(ctx)
}

// pick draws only while chaos is on, so that a layer that is off does not shift
// the jitter of a seeded run.
func (s *strategy[T]) pick(ctx pipeline.Context) (Injection[T], bool) {
	on := s.Enabled && s.InjectionRate > 0 && (s.Switch == nil || s.Switch.on.Load())
	switch {
	case !on || ctx.Randomizer().Float64() >= s.InjectionRate || ctx.Err() != nil:
		return Injection[T]{}, false
	case s.Generator != nil:
		return s.Generator(ctx)
	}
	return Injection[T]{Latency: s.Latency, Err: s.Err, Result: s.Result}, true
}

func (s *strategy[T]) announce(i Injected) {
	if ctx := i.Context; ctx.Listening() {
		ctx.Report(telemetry.Event{Name: i.Event, Class: telemetry.ClassDetail, Attempt: ctx.Attempt(), Delay: i.Latency, Err: i.Err})
	}
	if s.OnInjected != nil {
		s.OnInjected(i)
	}
}
