package limiter

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// ConcurrencyOptions configure a [Concurrency]. Start from [ConcurrencyDefaults].
type ConcurrencyOptions struct {
	// Limit is the number of calls that may be in flight: at least 1.
	Limit int
	// MaxQueue is the number of calls that may wait for a permit.
	MaxQueue int
	// MaxWait, unless 0, rejects a call that has been in the queue that long.
	// Without MaxQueue, no call waits.
	MaxWait time.Duration
	// Key, if set, gives each key a limit and a queue of its own, for at most
	// MaxKeys keys. A new key replaces one with no calls. If none is found, it
	// shares the limit of the empty key.
	Key     func(context.Context) string
	MaxKeys int
}

// ConcurrencyDefaults returns a limit of 1,000 calls, with no queue.
func ConcurrencyDefaults() ConcurrencyOptions {
	return ConcurrencyOptions{Limit: 1000, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field.
func (o ConcurrencyOptions) Validate() error {
	var p check.Problems
	p.AtLeast("Limit", o.Limit, 1)
	p.AtLeast("MaxQueue", o.MaxQueue, 0)
	p.Delay("MaxWait", o.MaxWait)
	keyed.Check(&p, o.Key, o.MaxKeys)
	return p.Err()
}

// Concurrency is a [Limiter] of the calls in flight. Its queue is first come,
// first served. It refuses with [ErrAtCapacity]. Make one with [NewConcurrency].
type Concurrency struct {
	settings check.Settings[ConcurrencyOptions]
	states   keyed.Table[concurrencyState]
}

// NewConcurrency returns a limiter with no calls. [pipeline.New] reports invalid
// options, and so does Acquire.
func NewConcurrency(opts ConcurrencyOptions) *Concurrency {
	c := new(Concurrency)
	c.settings.Init(opts)
	return c
}

// Validate reports every invalid field of the options.
func (c *Concurrency) Validate() error {
	_, err := c.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Permits in use stay
// counted, and queued calls keep their places.
func (c *Concurrency) Configure(opts ConcurrencyOptions) error {
	if err := c.settings.Replace(opts); err != nil {
		return err
	}
	for _, s := range c.states.All() {
		s.mu.Lock()
		s.admitQueued()
		s.mu.Unlock()
	}
	return nil
}

// String gives the settings in one line.
func (c *Concurrency) String() string {
	opts, _ := c.settings.Load()
	return fmt.Sprintf("concurrency %d, queue %d", opts.Limit, opts.MaxQueue)
}

// Gauges gives the limit and the calls in flight and queued, summed over the keys.
func (c *Concurrency) Gauges() []telemetry.Gauge {
	opts, _ := c.settings.Load()
	var sum load
	for _, s := range c.states.All() {
		s.mu.Lock()
		sum.add(opts.Limit, s.inFlight, s.len())
		s.mu.Unlock()
	}
	return sum.gauges()
}

// Acquire implements [Limiter].
func (c *Concurrency) Acquire(ctx pipeline.Context) (Permit, error) {
	opts, err := c.settings.Load()
	if err != nil {
		return Permit{}, err
	}
	e := c.states.Use(keyed.Of(ctx, opts.Key), opts.MaxKeys, (*concurrencyState).idle)
	defer e.Done()
	s := &e.State
	w, err := s.enter(ctx, c)
	if w != nil {
		err = s.wait(ctx, w, s)
	}
	if err != nil {
		return Permit{}, err
	}
	return Permit{issuer: s}, nil
}

// concurrencyState is the state of one key.
type concurrencyState struct {
	queue
	owner    *Concurrency
	inFlight int
}

// enter takes a permit, or else returns a place in the queue or a refusal.
func (s *concurrencyState) enter(ctx pipeline.Context, owner *Concurrency) (*waiter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owner = owner
	s.admitQueued() // Configure may have raised the limit and not yet come to this key.
	switch opts, _ := owner.settings.Load(); {
	case s.inFlight < opts.Limit && s.len() == 0:
		s.inFlight++
		return nil, nil
	case s.len() < opts.MaxQueue:
		w := s.push()
		if opts.MaxWait > 0 {
			w.watch, w.giveUp = clock.Start(ctx.Clock()), opts.MaxWait
		}
		return w, nil
	}
	return nil, ErrAtCapacity
}

func (s *concurrencyState) serve(w *waiter) time.Duration {
	left := w.giveUp - w.watch.Elapsed()
	if w.queued() && w.giveUp > 0 && left <= 0 {
		s.dismiss(w, ErrAtCapacity)
	}
	return left
}

func (s *concurrencyState) takeBack(*waiter) {
	s.inFlight--
	s.admitQueued()
}

func (s *concurrencyState) release(admission, outcome.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeBack(nil)
}

func (s *concurrencyState) admitQueued() {
	for s.len() > 0 {
		if opts, _ := s.owner.settings.Load(); s.inFlight >= opts.Limit {
			return
		}
		s.inFlight++
		s.dismiss(s.front(), nil)
	}
}

func (s *concurrencyState) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inFlight == 0
}
