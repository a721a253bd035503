package batch

import (
	"container/heap"
	"time"
)

const (
	// lastLook is the part of MaxOutage, at its end, in which probes read as far as the batch may hold.
	lastLook = 4
	// A batch of at most shortBatch items has few witnesses, so it takes its last stragglers for bad.
	shortBatch = 64
	stragglers = 2
)

// paused reports whether only probes may start. That is also so while very many calls are out and none has
// succeeded yet, lest the workers of a batch that begins in an outage all call at once.
func (s *scheduler[T]) paused() bool {
	return s.evidence.alarmed() && !s.noWitnessLeft() || s.tally.done == 0 && s.running >= maxRun
}

// noWitnessLeft reports whether only suspects are left. No success will vouch for their failures, so those count at once.
func (s *scheduler[T]) noWitnessLeft() bool {
	return s.exhausted() && s.backlog.empty() && (s.evidence.onlySuspects() || s.onlyStragglers())
}

// onlyStragglers reports whether a short batch is done but for an item or two that began beside its successes. An
// outage that began just then is far less likely than a bad item, and would be waited out for much longer than the batch took.
func (s *scheduler[T]) onlyStragglers() bool {
	return s.ended && s.read <= shortBatch && s.held() <= stragglers && s.openedAt.Before(s.succeededAt.Add(firstDelay))
}

// pick returns the job for the next turn. If there is none, it returns when there may be one, or zero.
func (s *scheduler[T]) pick(now time.Time) (j *job[T], wake time.Time) {
	s.review(now)
	paused, earliest := s.paused(), s.throttle.next
	if paused {
		earliest = later(earliest, s.probing.next)
	}
	if s.reason != nil || now.Before(earliest) {
		return nil, earliest
	}
	wake = s.backlog.release(now, s.exhausted())
	if paused {
		j = s.pickProbe(now)
	} else {
		j = s.pickNext(now)
	}
	if len(s.waiting) > 0 {
		wake = sooner(wake, s.waiting[0].due)
	}
	return j, wake
}

// review gives up or splits the jobs at the head of the line, until that one is fit for a turn or not due.
func (s *scheduler[T]) review(now time.Time) {
	for s.retryDue(now) {
		switch j := s.waiting[0]; {
		case s.shouldSplit(j):
			other := j.split()
			s.evidence.split(&j.record, &other.record)
			heap.Push(&s.waiting, other)
		case s.evidence.convicts(&j.record) && !s.waitsOutOverload(j, now):
			s.failItems(s.takeRetry(), nil)
			s.closeJob(j)
		default:
			return
		}
	}
}

// waitsOutOverload reports whether a job is spared for now, because an overload is seldom the fault of one item.
func (s *scheduler[T]) waitsOutOverload(j *job[T], now time.Time) bool {
	return !j.overloaded.IsZero() && now.Sub(j.overloaded) < s.opts.MaxOutage
}

// shouldSplit reports whether a bulk call may be failing for the sake of some of its items. A few are split
// without evidence, since their halves may be the only calls that can give any.
func (s *scheduler[T]) shouldSplit(j *job[T]) bool {
	alone := s.backlog.empty() && len(s.waiting)+s.running < minRun
	return j.whole && len(j.items) > 1 && j.failures > 1 && (j.strikes > 0 || alone)
}

// pickNext prefers a retry, which keeps the waiting jobs few.
func (s *scheduler[T]) pickNext(now time.Time) *job[T] {
	b := &s.backlog
	if s.retryDue(now) {
		// A job whose failure is in doubt needs another's success first, and rejected jobs must not take every turn.
		givesWay := s.waiting[0].doubts > 0 || s.throttle.gap > 0 && s.retried
		if !givesWay || len(b.queue) == 0 {
			return s.takeRetry()
		}
	}
	if len(b.queue) > 0 {
		return takeFirst(&b.queue)
	}
	// The last spare goes after the calls in flight, to vouch for them all. A short batch with no failure is spared that wait.
	untroubled := b.stride < maxStride && len(s.waiting) == 0
	if s.exhausted() && (len(b.spares) > 1 || s.running == 0 || untroubled) {
		return takeLast(&b.spares)
	}
	return nil
}

// pickProbe prefers a job that is unlike those which have just failed: by turns the farthest ahead, and one from earlier.
// Among retries, every other one is the least suspect, which would otherwise wait behind any number of bad items.
func (s *scheduler[T]) pickProbe(now time.Time) *job[T] {
	b := &s.backlog
	switch {
	case s.probing.count%2 == 0 && len(b.queue) > 0:
		return takeLast(&b.queue)
	case len(b.spares) > 0:
		return takeLast(&b.spares)
	case s.probing.count%2 == 0 && s.retryDue(now):
		return heap.Remove(&s.waiting, s.waiting.leastSuspect(now)).(*job[T])
	case s.retryDue(now):
		return s.takeRetry()
	}
	return takeLast(&b.queue)
}

// readFurther lets the next probe come from further on in the sequence.
func (s *scheduler[T]) readFurther(now time.Time) {
	s.backlog.reach = max(probeReach, s.backlog.size)
	if s.evidence.silence(now) >= s.opts.MaxOutage-s.opts.MaxOutage/lastLook {
		s.backlog.reach = s.opts.MaxHeld
	}
}

func (s *scheduler[T]) retryDue(now time.Time) bool {
	return len(s.waiting) > 0 && !s.waiting[0].due.After(now)
}

func (s *scheduler[T]) takeRetry() *job[T] { return heap.Pop(&s.waiting).(*job[T]) }
