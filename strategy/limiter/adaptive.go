package limiter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// AdaptiveOptions configure an [Adaptive]. Start from [AdaptiveDefaults].
type AdaptiveOptions struct {
	// The limit starts at MaxLimit, and never falls below MinLimit, which is at least 1.
	MinLimit, MaxLimit int
	// MaxLatency, unless 0, counts a call that takes longer as timed out. Set it
	// where calls have no deadline, as in a server.
	MaxLatency time.Duration
	// Key, if set, gives each key a limit of its own, for at most MaxKeys keys. A
	// new key replaces one with no calls, whose limit is forgotten. If none is
	// found, it shares the limit of the empty key.
	Key     func(context.Context) string
	MaxKeys int
}

// AdaptiveDefaults returns a limit that moves between 1 and 100,000.
func AdaptiveDefaults() AdaptiveOptions {
	return AdaptiveOptions{MinLimit: 1, MaxLimit: 100_000, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field.
func (o AdaptiveOptions) Validate() error {
	var p check.Problems
	p.AtLeast("MinLimit", o.MinLimit, 1)
	p.AtLeast("MaxLimit", o.MaxLimit, max(o.MinLimit, 1))
	p.Delay("MaxLatency", o.MaxLatency)
	keyed.Check(&p, o.Key, o.MaxKeys)
	return p.Err()
}

// Adaptive is a [Limiter] of the calls in flight that finds its own limit. It
// holds nothing back until calls time out, so slowness alone sheds no load. Then
// it admits as many as the dependency answers well within the time that callers
// wait. It has no queue, and refuses with [ErrAtCapacity]. Pipelines that share
// one need the same clock. Make one with [NewAdaptive].
type Adaptive struct {
	settings check.Settings[AdaptiveOptions]
	states   keyed.Table[adaptiveState]
}

// NewAdaptive returns a limiter with no calls. [pipeline.New] reports invalid
// options, and so does Acquire.
func NewAdaptive(opts AdaptiveOptions) *Adaptive {
	a := new(Adaptive)
	a.settings.Init(opts)
	return a
}

// Validate reports every invalid field of the options.
func (a *Adaptive) Validate() error {
	_, err := a.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Permits in use stay counted,
// and a limit that was found stays, within the new bounds.
func (a *Adaptive) Configure(opts AdaptiveOptions) error { return a.settings.Replace(opts) }

// String gives the settings in one line.
func (a *Adaptive) String() string {
	opts, _ := a.settings.Load()
	return fmt.Sprintf("adaptive concurrency %d to %d", opts.MinLimit, opts.MaxLimit)
}

// Gauges gives the limit and the calls in flight and queued, summed over the keys.
func (a *Adaptive) Gauges() []telemetry.Gauge {
	opts, _ := a.settings.Load()
	var sum load
	for _, s := range a.states.All() {
		s.mu.Lock()
		sum.add(s.control.limitWithin(opts), s.inFlight, 0)
		s.mu.Unlock()
	}
	return sum.gauges()
}

// Acquire implements [Limiter].
func (a *Adaptive) Acquire(ctx pipeline.Context) (Permit, error) {
	opts, err := a.settings.Load()
	if err != nil {
		return Permit{}, err
	}
	e := a.states.Use(keyed.Of(ctx, opts.Key), opts.MaxKeys, (*adaptiveState).idle)
	defer e.Done()
	s, repeat := &e.State, ctx.Attempt() > 0

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == nil {
		s.owner, s.watch = a, clock.Start(ctx.Clock())
	}
	admitted, ok := s.control.admit(s.watch.Elapsed(), repeat, s.inFlight, opts)
	if !ok {
		return Permit{}, ErrAtCapacity
	}
	s.inFlight++
	return Permit{issuer: s, token: admitted}, nil
}

// adaptiveState is the state of one key.
type adaptiveState struct {
	mu       sync.Mutex
	owner    *Adaptive
	watch    clock.Stopwatch
	inFlight int
	control  control
}

func (s *adaptiveState) release(a admission, r Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	opts, _ := s.owner.settings.Load()
	s.control.record(a, s.watch.Elapsed(), r, s.inFlight, opts)
	s.inFlight--
}

func (s *adaptiveState) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inFlight == 0
}
