package resilientgrpc

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/clock"
)

// firstTimer cancels the stream of an attempt whose first message is late. It belongs to the
// stream, so that it also applies after the attempt has left the pipeline. A nil one sets no limit.
type firstTimer struct {
	clock clock.Clock
	limit time.Duration
	err   error // of a stream that is too late

	// The server owes a message once both of these are closed.
	requested, wanted <-chan struct{}
	headed            chan struct{} // closed when the headers have come
	receiving         <-chan struct{}

	// waiting ends with the wait. Its cause is err if the timer came before the message.
	waiting context.Context
	settle  context.CancelCauseFunc
	timing  *task
}

// startFirstTimer returns the timer of l, or nil if s has no limit on its first message.
func (s *stream) startFirstTimer(l *liveStream) *firstTimer {
	if !s.replays() || s.limits.firstMessage == 0 && s.limits.idle == 0 {
		return nil
	}
	t := &firstTimer{clock: l.clock, requested: s.requested, receiving: s.wantReply, headed: make(chan struct{}), timing: newTask()}
	if limit := s.limits.firstMessage; limit > 0 {
		t.limit, t.err, t.wanted = limit, timeoutStatus("the first message", limit), s.requested
	} else {
		t.limit, t.err, t.wanted = s.limits.idle, s.limits.idleError(), s.wantReply
	}
	t.waiting, t.settle = context.WithCancelCause(l.ctx)
	t.timing.start(func() {
		if t.runsOut() {
			t.settle(t.err)
		}
		if t.expired() != nil {
			l.cancel()
		}
	})
	return t
}

// runsOut reports whether the limit passes before the wait ends. After the headers, gRPC shows a
// message only to a caller who receives, so the time until the caller does is not counted.
func (t *firstTimer) runsOut() bool {
	if !t.await(t.requested) || !t.await(t.wanted) {
		return false
	}
	watch := clock.Start(t.clock)
	timer := t.clock.NewTimer(t.limit)
	defer timer.Stop()
	select {
	case <-timer.Chan():
		return true
	case <-t.waiting.Done():
		return false
	case <-t.headed:
	}
	if !closed(t.receiving) && timer.Stop() {
		left := t.limit - watch.Elapsed()
		if !t.await(t.receiving) {
			return false
		}
		timer.Reset(left)
	}
	select {
	case <-timer.Chan():
		return true
	case <-t.waiting.Done():
		return false
	}
}

// await reports whether c is closed before the wait ends.
func (t *firstTimer) await(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-t.waiting.Done():
		return false
	}
}

// running reports whether the server owes a message, so that the timer will end a wait for it.
func (t *firstTimer) running() bool { return t != nil && closed(t.requested) && closed(t.wanted) }

func (t *firstTimer) gotHeaders() {
	if t != nil {
		close(t.headed)
	}
}

// stop ends the wait, and returns the stream's error if the timer came first.
func (t *firstTimer) stop() error {
	if t == nil {
		return nil
	}
	t.settle(nil)
	<-t.timing.done
	return t.expired()
}

// expired returns the stream's error if the timer has ended it, and otherwise nil.
func (t *firstTimer) expired() error {
	if t == nil || context.Cause(t.waiting) != t.err { //nolint:errorlint // Only this timer's own error counts.
		return nil
	}
	return t.err
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
