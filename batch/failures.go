package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
)

// tally is what has become of the finished items.
type tally[T any] struct {
	done     int
	failures []Failure[T]
	last     error // the latest error of an item that failed before the batch stopped
	cutShort bool  // the stop has left an item unfinished

	told     Progress  // to the hook
	loggedAt time.Time // of the latest OnBatchProgress
}

// fail reports an item. The reason is nil if its own error says why it gets no more turns.
func (s *scheduler[T]) fail(j *job[T], it item[T], reason error) {
	err := it.err
	if it.fault != nil && !errors.Is(err, it.fault) && wasInterrupted(err) {
		err = cause.WithLast(err, it.fault)
	}
	f := Failure[T]{Item: it.value, Index: it.index, Err: because(reason, err), Attempts: j.calls}
	if s.reason == nil {
		s.tally.last = f.Err
	}
	if j.calls == 0 {
		f.Err = notStarted(f.Err)
	}
	s.tally.failures = append(s.tally.failures, f)
	if s.reason == nil || reason == nil {
		s.reportFailure(f)
	}
	if s.reason == nil && len(s.tally.failures) >= s.opts.MaxHeld {
		s.stop(fmt.Errorf("%w (MaxHeld is %d)", ErrTooManyFailures, s.opts.MaxHeld))
	}
}

// wasInterrupted reports whether err may say nothing of the dependency.
func wasInterrupted(err error) bool {
	kind := outcome.KindOf(err)
	return kind == outcome.KindRejected || kind == outcome.KindCanceled || kind == outcome.KindTimedOut
}

func notStarted(reason error) error { return cause.Pair("%v: %v", ErrNotStarted, reason) }

// because returns an error that matches the reason for stopping and the last failure. One of them may be nil.
func because(reason, last error) error {
	if reason == nil || last == nil {
		return cmp.Or(reason, last)
	}
	if c, ok := errors.AsType[*outcome.CanceledError](reason); ok {
		if errors.Is(last, c.Err) && errors.Is(last, c.Cause) {
			return last
		}
		return &outcome.CanceledError{Err: c.Err, Cause: c.Cause, Last: last}
	}
	return cause.WithLast(reason, last)
}

func (s *scheduler[T]) failItems(j *job[T], reason error) {
	for _, it := range j.items {
		s.fail(j, it, reason)
	}
	j.items = nil
}

// closeJob forgets a job that has no items left.
func (s *scheduler[T]) closeJob(j *job[T]) {
	s.evidence.close(&j.record)
	if s.held() == 0 { // The time until a slow sequence gives more is no part of an outage.
		s.evidence.rest()
		s.throttle.since = time.Time{}
	}
}

// failUnfinished reports every item of a stopped batch that is not in flight.
func (s *scheduler[T]) failUnfinished() {
	for _, j := range append(s.backlog.takeAll(), s.waiting...) {
		s.failItems(j, s.reason)
		s.tally.cutShort = true
	}
	s.waiting = nil
}

// finish returns the results of the batch, once the scheduler's goroutine has ended.
func (s *scheduler[T]) finish(rest remainder[T]) ([]Failure[T], error) {
	t := &s.tally
	unstarted := notStarted(s.reason)
	for _, v := range rest.values {
		t.failures, t.cutShort = append(t.failures, Failure[T]{Item: v, Index: s.read, Err: unstarted}), true
		s.read++
	}
	slices.SortFunc(t.failures, func(a, b Failure[T]) int { return cmp.Compare(a.Index, b.Index) })
	err := s.whyUnfinished(rest.cut)
	if rest.unread {
		err = cause.Pair("%v; %v", err, ErrUnread)
	}
	s.announceEnd(err)
	return t.failures, err
}

// whyUnfinished returns the error of the batch. Cut is that of a context which may have ended the sequence.
func (s *scheduler[T]) whyUnfinished(cut error) error {
	t := &s.tally
	reason := cut
	if t.cutShort {
		reason = s.reason
	}
	_, byCaller := errors.AsType[*outcome.CanceledError](reason)
	switch {
	case byCaller:
		return reason
	case t.done > 0 || len(t.failures) == 0:
	case reason == nil:
		reason = ErrAllFailed
	default:
		reason = cause.Pair("%v, or was never started: %v", ErrAllFailed, reason)
	}
	if reason == nil {
		return nil
	}
	return because(reason, t.last)
}
