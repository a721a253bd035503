package batch

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// scheduler is one batch. Its goroutine reads items from the caller's, and starts one more for each turn.
type scheduler[T any] struct {
	ctx    context.Context
	cancel context.CancelFunc
	env    pipeline.Context // has the clock and the listeners
	op     operation[T]
	opts   Options

	input   chan T // is closed at the end of the sequence
	turns   chan *turn[T]
	workers sync.WaitGroup
	order   atomic.Uint64 // gives the numbers of a [span]
	crashed atomic.Bool
	stopped chan struct{} // is closed once reason and stoppedAt are set
	done    chan struct{} // is closed when the scheduler's goroutine has ended

	// The rest belongs to the scheduler's goroutine until done is closed.
	backlog  backlog[T]
	waiting  waiting[T]
	evidence evidence
	timing   timing
	probing  probing
	throttle throttle
	tally    tally[T]
	alarm    alarm

	read        int       // items
	ended       bool      // the sequence has
	running     int       // turns
	retried     bool      // the latest turn was not a job's first
	openedAt    time.Time // of the latest first turn
	succeededAt time.Time // of the latest success
	reason      error
	stoppedAt   time.Time
	crash       *crash
}

func newScheduler[T any](ctx context.Context, cancel context.CancelFunc, op operation[T], size int, opts Options) *scheduler[T] {
	s := &scheduler[T]{
		ctx: ctx, cancel: cancel, env: pipeline.From(ctx), op: op, opts: opts,
		input: make(chan T), turns: make(chan *turn[T]), stopped: make(chan struct{}), done: make(chan struct{}),
		backlog: backlog[T]{size: size}, evidence: evidence{tolerance: minRun},
	}
	if opts.Pipeline != nil {
		s.env = opts.Pipeline.Context(ctx)
	}
	s.alarm.clock = s.env.Clock()
	return s
}

func (s *scheduler[T]) now() time.Time { return s.env.Clock().Now() }

// run is the scheduler's goroutine. It ends after every worker, even if a hook panics.
func (s *scheduler[T]) run() {
	guard(s.env, s.loop, func(c *crash) {
		defer close(s.done)
		if c != nil {
			s.abort(c)
		}
		s.alarm.stop()
		for range s.running {
			<-s.turns
		}
		s.workers.Wait()
	})
}

func (s *scheduler[T]) loop() {
	for s.crash == nil {
		wake := s.startTurns()
		if s.reason != nil {
			s.failUnfinished()
		}
		s.announce()
		if s.running == 0 && (s.reason != nil || s.ended && s.held() == 0) {
			return
		}
		s.await(wake)
	}
}

// startTurns starts all that may start now. It returns when more may, or zero if that takes more than time.
func (s *scheduler[T]) startTurns() (wake time.Time) {
	for {
		if err := outcome.Canceled(s.ctx, nil); err != nil {
			s.stop(err)
		}
		if s.reason != nil || s.running >= s.opts.Workers {
			return time.Time{}
		}
		now := s.now()
		j, wake := s.pick(now)
		if j == nil {
			return wake
		}
		s.start(j, now)
	}
}

func (s *scheduler[T]) start(j *job[T], now time.Time) {
	t := &turn[T]{job: j, started: now, probe: s.paused()}
	if t.probe {
		s.probing.started(now)
		s.readFurther(now)
	}
	s.retried = !j.due.IsZero()
	if !s.retried {
		s.evidence.open(&j.record)
		s.openedAt = now
	}
	s.throttle.started(now)
	s.running++
	// Waiting for the goroutine keeps the calls in order, so that each success vouches for the failures picked before it.
	began := make(chan struct{})
	s.workers.Go(func() {
		close(began)
		guard(s.env, func() { s.execute(t) }, func(c *crash) {
			t.crash = c
			s.turns <- t
		})
	})
	<-began
}

// await handles the next thing that happens.
func (s *scheduler[T]) await(wake time.Time) {
	var (
		input          <-chan T
		done, draining <-chan struct{}
	)
	if s.reason == nil {
		done, draining = s.ctx.Done(), s.env.Draining()
		if !s.exhausted() && (len(s.backlog.queue) <= s.opts.Workers || s.backlog.reach > 0) {
			input = s.input
		}
	}
	s.alarm.set(wake, s.running == 0)
	select {
	case v, open := <-input:
		s.receive(v, open)
	case t := <-s.turns:
		s.running--
		s.settle(t)
	case <-s.alarm.rung:
		s.alarm.stop()
	case <-done:
	case <-draining:
	}
}

func (s *scheduler[T]) receive(v T, open bool) {
	if !open {
		s.ended = true
		return
	}
	// A lone worker gets no spares, so that it keeps to the order of the sequence.
	ahead := s.opts.Workers > 1 && s.running == s.opts.Workers
	s.backlog.add(item[T]{value: v, index: s.read}, s.now(), ahead)
	s.read++
}

// held counts the unfinished items.
func (s *scheduler[T]) held() int { return s.read - s.tally.done - len(s.tally.failures) }

// exhausted reports whether no item can be read, at least until one has finished.
func (s *scheduler[T]) exhausted() bool { return s.ended || s.held() >= s.opts.MaxHeld }

// stop lets nothing more start. The first reason stands.
func (s *scheduler[T]) stop(reason error) {
	if s.reason == nil {
		s.reason, s.stoppedAt = reason, s.now()
		close(s.stopped)
	}
}

// abort stops the batch and cancels its calls, so that a crash soon reaches the caller.
func (s *scheduler[T]) abort(c *crash) {
	s.crash = cmp.Or(s.crash, c)
	s.crashed.Store(true)
	s.cancel()
	s.stop(context.Canceled)
}
