package batch

import (
	"container/heap"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// hintSpread is the part of a hint that jitter may add, so that the jobs do not return in step.
const hintSpread = 5

// verdict is what one turn says of the dependency, and of the items that are left.
type verdict struct {
	answered bool          // the dependency has dealt with an item
	faulted  bool          // it has failed one
	overload bool          // it has said that it has too much to do
	hint     time.Duration // the longest wait that was asked for
	pushback time.Duration // the longest that an overloaded dependency asked for
	err      error         // of some item that has failed
}

// settle acts on a turn that has ended.
func (s *scheduler[T]) settle(t *turn[T]) {
	if t.crash != nil {
		s.abort(t.crash)
		return
	}
	j, now := t.job, s.now()
	j.calls += t.calls
	v := s.sortItems(t)
	rejected := !v.answered && !v.faulted && len(j.items) > 0
	if !rejected {
		s.throttle.admit()
	}
	if t.calls > 0 {
		s.timing.add(t.took, v.faulted)
	}
	switch {
	case rejected:
		s.afterRejection(j, v, now)
	case v.faulted && !v.answered:
		s.afterFailure(t, v, now)
	case !v.faulted && t.calls > 0 && s.timing.skipped(t.took):
		if t.probe && s.probing.count > 0 {
			s.probing.next = now // It has cost the dependency nothing.
		}
	case v.answered && t.calls > 0: // A strategy's own answer says nothing of the dependency.
		s.succeededAt = now
		s.afterSuccess(t)
	}
	if len(j.items) == 0 {
		s.closeJob(j)
		return
	}
	s.putBack(j, v, now)
}

// sortItems counts the items that are done, reports those that must not be tried again, and leaves the rest in the job.
func (s *scheduler[T]) sortItems(t *turn[T]) (v verdict) {
	j := t.job
	left := j.items[:0]
	for i, it := range j.items {
		it.err = t.errorOf(i)
		if it.err == nil {
			s.tally.done++
			v.answered = true
			continue
		}
		kind := s.kindOf(it.err)
		hint, _ := outcome.RetryAfter(it.err)
		v.err, v.answered = it.err, v.answered || kind == outcome.KindAnswered
		if kind.IsFault() {
			it.fault, v.faulted = it.err, true
		}
		if kind == outcome.KindOverloaded {
			v.overload, v.pushback = true, max(v.pushback, min(hint, s.opts.MaxOutage))
		}
		if t.final || !s.mayRetry(it.err, kind, hint) {
			s.fail(j, it, nil)
			continue
		}
		left, v.hint = append(left, it), max(v.hint, hint)
	}
	clear(j.items[len(left):])
	j.items = left
	return v
}

func (s *scheduler[T]) mayRetry(err error, kind outcome.Kind, hint time.Duration) bool {
	switch {
	case kind == outcome.KindCallerFault, errors.Is(err, outcome.ErrUnknown):
		return false
	case kind == outcome.KindRejected, outcome.Canceled(s.ctx, nil) != nil && kind != outcome.KindAnswered:
		return true // If the batch has stopped, the failure is reported with the reason.
	}
	return kind.IsFault() && hint <= s.opts.MaxOutage
}

func (s *scheduler[T]) kindOf(err error) outcome.Kind {
	if isPermanent(err) {
		return outcome.KindCallerFault
	}
	return pipeline.KindOf(s.env, outcome.Outcome[any]{Err: err})
}

// isPermanent also finds a caller's fault under a later mark.
func isPermanent(err error) bool {
	if check.IsNil(err) { // The methods of a nil pointer may panic.
		return false
	}
	return outcome.KindOf(err) == outcome.KindCallerFault || slices.ContainsFunc(cause.Inside(err), isPermanent)
}

func (s *scheduler[T]) afterSuccess(t *turn[T]) {
	j := t.job
	s.evidence.recovered(&j.record)
	s.evidence.succeeded(t.span, s.probing.count)
	if !s.evidence.alarmed() {
		s.probing = probing{}
	}
	// What is left of a bulk call failed beside a success. That counts, but each call that gets some done starts afresh.
	j.failures, j.whole = 1, false
	s.evidence.setStrikes(&j.record, 1)
}

func (s *scheduler[T]) afterFailure(t *turn[T], v verdict, now time.Time) {
	j, e := t.job, &s.evidence
	j.failures++
	j.whole = !t.served
	if s.noWitnessLeft() {
		e.strike(&j.record)
		return
	}
	e.failed(&j.record, t.span, now)
	if t.probe && s.probing.count > 0 {
		if len(j.items) == 0 {
			s.probing.lost++
		}
		// The pipeline's own retries count toward the rate of probes.
		paid := t.started.Add(min(backoff.Linear(probeInterval, t.calls-1), maxProbeInterval))
		s.probing.next = later(s.probing.next, later(paid, now.Add(v.pushback)))
	}
	// The call must have started after the limit, or an outage that ends just before it would lose items.
	switch {
	case e.silence(t.started) < s.opts.MaxOutage:
	case e.widespread():
		s.stopForOutage(v.err)
	case t.started.Sub(j.since) >= s.opts.MaxOutage:
		s.failItems(j, s.outage())
	}
}

func (s *scheduler[T]) afterRejection(j *job[T], v verdict, now time.Time) {
	t := &s.throttle
	t.reject(now, v.hint, j.rejections == 0 || j.admittedAt == t.admitted)
	j.rejections, j.admittedAt = j.rejections+1, t.admitted
	switch {
	case now.Sub(t.since) < s.opts.MaxOutage:
	case len(s.waiting) >= minRun || len(s.backlog.queue) > 0:
		s.stopForOutage(v.err)
	default:
		s.failItems(j, s.outage())
	}
}

// putBack has a job wait for its next turn.
func (s *scheduler[T]) putBack(j *job[T], v verdict, now time.Time) {
	r := s.env.Randomizer()
	delay := backoff.Exponential(firstDelay, max(j.failures+j.rejections-1, 0))
	delay = backoff.UnderCap(backoff.Spread(delay, r), maxDelay, r)
	if v.hint > delay {
		delay = backoff.Between(v.hint, max(v.hint, v.hint+v.hint/hintSpread), r)
	}
	j.due = now.Add(delay)
	if v.overload {
		j.overloaded = sooner(j.overloaded, now)
	} else if v.faulted {
		j.overloaded = time.Time{}
	}
	heap.Push(&s.waiting, j)
	if (v.answered || v.faulted) && s.reason == nil {
		s.reportRetry(j, delay)
	}
}

func (s *scheduler[T]) outage() error { return fmt.Errorf("%w for %v", ErrOutage, s.opts.MaxOutage) }

func (s *scheduler[T]) stopForOutage(last error) {
	if s.reason == nil {
		s.tally.last = last
		s.stop(s.outage())
	}
}
