package breaker

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// callInfo is what a circuit needs to know of the call that may change its state.
type callInfo struct {
	ctx pipeline.Context
	key string
	// keys, unless nil, say how events show the key. ListedAs, unless empty, is that already.
	keys     *pipeline.KeySource
	listedAs string
	hook     func(StateChange)
	// patience is the RejectionDelay, for which a call waits on a probe.
	patience time.Duration
	// dryRun says that the call goes ahead whatever the circuit decides.
	dryRun bool
	// madeChange says that the call has made a change which it has yet to deliver.
	madeChange bool
	// onlyIfClosed says that the call has used up some of its time in a RejectionDelay,
	// and so would make a poor probe.
	onlyIfClosed bool
}

func (call *callInfo) shownKey() string { return cmp.Or(call.listedAs, call.keys.Show(call.key)) }

func (call *callInfo) timeLeft() time.Duration {
	if deadline, ok := call.ctx.Deadline(); ok {
		return deadline.Sub(call.ctx.Clock().Now())
	}
	return backoff.Forever
}

// wait asks the circuit again until it admits the call, or the call may wait no longer.
func (s *strategy[T]) wait(c *Circuit, call *callInfo, admitted *admission, refused *refusal) error {
	ctx := call.ctx
	watch, hadTime := clock.Start(ctx.Clock()), call.timeLeft()
	for {
		call.deliver(c)
		if refused == nil {
			return loop.NotStarted(ctx, nil)
		}
		if refused.State == HalfOpen && c.insideProbe(ctx) {
			return nil
		}
		if call.dryRun {
			call.rejected(refused)
			return nil
		}
		d, woken, err := s.nextWait(c, call, refused, watch.Elapsed(), hadTime)
		if choice := pipeline.ChoiceOf(ctx); err == nil && choice != nil && choice.MoveOn() {
			err = refused.OpenError // Another endpoint is better than a wait.
		}
		if err == nil && !c.sleep(ctx, d, woken, cmp.Or(s.MaxQueue, defaultMaxQueue)) {
			err = refused.OpenError
		}
		if err != nil {
			call.rejected(refused)
			return err
		}
		if err := cmp.Or(loop.NotStarted(ctx, refused.OpenError), loop.Drained(ctx, refused.OpenError)); err != nil {
			return err
		}
		refused = c.admit(call, admitted)
	}
}

// nextWait returns how long a refused call sleeps before it asks again and what wakes it
// sooner, or else the error of one that waits no longer.
func (s *strategy[T]) nextWait(c *Circuit, call *callInfo, refused *refusal, waited, hadTime time.Duration) (time.Duration, <-chan struct{}, error) {
	if refused.State == Isolated {
		return 0, nil, refused.OpenError
	}
	if left := s.MaxWait - waited; left > 0 {
		return min(cmp.Or(refused.Delay, left), left), refused.changed, nil
	}
	var err error = refused.OpenError
	if d, ok := s.graceWait(call.ctx, refused, waited); ok && !call.onlyIfClosed {
		if d < call.timeLeft() {
			return d, nil, nil
		}
		deadline, _ := call.ctx.Deadline()
		err = &outcome.NoTimeError{Delay: d, Deadline: deadline, Err: err}
	}
	delay := min(s.RejectionDelay, refused.failureTook)
	if refused.State == HalfOpen && s.RejectionDelay > 0 {
		delay = max(s.RejectionDelay, 2*time.Duration(c.slowSuccess.Load()))
	}
	// The call keeps half of its time, to use if the circuit closes.
	delay = min(delay, hadTime/2)
	if waited >= delay {
		return 0, nil, err
	}
	call.onlyIfClosed = true
	return delay - waited, refused.changed, nil
}

// noteSuccess remembers how long a good probe may take. While calls take at most quick, it
// writes nothing. Two calls that race may lose one reading, which does no harm.
func (c *Circuit) noteSuccess(took, quick time.Duration) {
	before := time.Duration(c.slowSuccess.Load())
	took = max(took, before-before/16)
	if took > quick {
		c.slowSuccess.Store(int64(took))
	} else if before > 0 {
		c.slowSuccess.Store(0)
	}
}

// graceWait returns how long a refused call sleeps, if the break ends within the grace period.
func (s *strategy[T]) graceWait(ctx pipeline.Context, refused *refusal, waited time.Duration) (time.Duration, bool) {
	var wait time.Duration // A probe in flight can end at any moment.
	if refused.State == Open {
		wait = refused.Delay
	}
	// A circuit that closes and opens again gives a waiting call no second grace period.
	if wait >= s.GracePeriod-max(refused.openFor, waited) {
		return 0, false
	}
	// The calls that wait return over a quarter of the grace period, not all at once.
	return wait + backoff.Between(s.GracePeriod/32+1, s.GracePeriod/4+1, ctx.Randomizer()), true
}

// sleep returns when d has passed, woken is closed or ctx is done or draining. It returns false at
// once if the most calls that may wait for c are waiting.
func (c *Circuit) sleep(ctx pipeline.Context, d time.Duration, woken <-chan struct{}, most int) bool {
	defer c.waiting.Add(-1)
	if c.waiting.Add(1) > int64(most) {
		return false
	}
	timer := ctx.Clock().NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
	case <-woken:
	case <-ctx.Done():
	case <-ctx.Draining():
	}
	return true
}
