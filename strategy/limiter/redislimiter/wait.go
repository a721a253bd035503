package redislimiter

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// The first waiter of a key asks where its turn is after an eighth of its wait,
// within these bounds.
const (
	shortestPoll = 20 * time.Millisecond
	longestPoll  = time.Second
)

// await returns the permit of c once its turn t has come, or else gives the tokens back.
//
// They stay spent if the process ends first.
func (l *Limiter) await(ctx pipeline.Context, s *settings, c call, t turn) (limiter.Permit, error) {
	var (
		permit limiter.Permit
		err    error
	)
	hasTokens := true
	if t.wait > 0 || t.status == listed {
		waited := clock.Start(ctx.Clock())
		hasTokens, err = l.wait(ctx, s, &c, t)
		permit = l.answerTimes.watch(ctx, c.key, waited.Elapsed(), max(s.MaxKeys, 1))
	} else {
		l.answerTimes.forget(c.key)
	}
	if ctx.Err() != nil {
		err = outcome.Canceled(ctx, nil)
	}
	if err == nil {
		return permit.WithRefund(func() { l.giveBack(ctx, &s.Options, c) }), nil
	}
	if hasTokens {
		l.giveBack(ctx, &s.Options, c)
	}
	return limiter.Permit{}, err
}

// giveBack returns the tokens of c. It waits for Redis only if ctx is not done. A failure
// only leaves the tokens spent.
func (l *Limiter) giveBack(ctx pipeline.Context, o *Options, c call) {
	if ctx.Err() == nil {
		_, _ = l.roundTripUncancelled(ctx, o, c.request(actionGiveBack, 0))
	} else if ticket, up := l.health.admit(o, c.key, false); up {
		ticket.shard.queueRefund(func() {
			if _, stillUp := l.health.admit(o, c.key, false); stillUp {
				c.giveBackUnwatched(ctx, o)
			}
		})
	}
}

// wait returns when the turn of c has come, ctx has ended or drains, or c is refused because its
// turn has moved too far off. It reports whether c still has tokens to use or give back.
func (l *Limiter) wait(ctx pipeline.Context, s *settings, c *call, t turn) (hasTokens bool, _ error) {
	w := l.waiters.add(c.key, t.givenAt)
	defer l.waiters.remove(w)
	waited := clock.Start(ctx.Clock())
	// A receipt is reused until Redis answers. Otherwise a grant whose answer was lost would look like a lost turn.
	receipt := newReceipt(c.key)
	for due := t.wait; ; {
		if t.status == listed {
			sleep(ctx, l.untilPoll(w, due-waited.Elapsed()), w.promoted)
		} else {
			sleep(ctx, t.wait, nil)
		}
		if err := outcome.Canceled(ctx, nil); err != nil || t.status != listed && !l.turnsMove(s) {
			return true, err
		}

		longestWait := l.longestWait(ctx, s, c.key, waited.Elapsed())
		next, err := l.confirm(ctx, s, *c, receipt, longestWait)
		switch {
		case errors.Is(err, errLeft):
			return false, err // The round trip gives the tokens back.
		case err != nil || next.status == unknown:
			if t.status != listed || waited.Elapsed() >= due {
				return true, l.startUnconfirmed(ctx, s, w)
			}
		case next.status == refused:
			return false, s.refusal(ctx, next.wait, longestWait, waited.Elapsed())
		case next.status == granted && next.wait == 0:
			*c = c.given(next)
			return true, nil
		default:
			*c, t, due, receipt = c.given(next), next, waited.Elapsed()+next.wait, newReceipt(c.key)
		}
	}
}

// confirm asks Redis where the turn of c is now. If Redis has lost a listed turn, c takes its tokens again.
//
// So c pays twice if Redis has lost the queue key but kept the bucket, or if c asks over a minute
// after its turn came.
func (l *Limiter) confirm(ctx pipeline.Context, s *settings, c call, receipt string, longestWait time.Duration) (turn, error) {
	c.ownPause = l.pauses.left(c.key)
	r := c.request(actionConfirm, longestWait)
	r.receipt = receipt
	return l.roundTrip(ctx, &s.Options, r, c.undo(ctx, &s.Options))
}

// startUnconfirmed decides a call whose turn has come while Redis cannot say so. Its
// tokens are paid for, so only a pause that this process has made delays it.
func (l *Limiter) startUnconfirmed(ctx pipeline.Context, s *settings, w *waiter) error {
	if left := l.pauses.left(w.key); left > 0 && s.Fallback == Reject {
		return outcome.WithRetryAfter(ErrUnavailable, max(left, l.health.untilProbe(&s.Options, w.key)))
	}
	if !w.paused.Load() {
		return nil
	}
	_, err := l.takeShare(ctx, s, call{key: w.key})
	return err
}

// untilPoll returns the time until a listed turn that is d away, or until it is time to ask
// whether that turn has moved.
//
// A call may thus start up to a second after a refund has brought its turn, together with later
// ones.
func (l *Limiter) untilPoll(w *waiter, d time.Duration) time.Duration {
	if l.waiters.isFirst(w) {
		return min(d, max(d/8, shortestPoll), longestPoll)
	}
	return d
}

// sleep returns when d has passed, it is woken, or ctx is done or draining.
func sleep(ctx pipeline.Context, d time.Duration, woken <-chan struct{}) {
	timer := ctx.Clock().NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
	case <-woken:
	case <-ctx.Done():
	case <-ctx.Draining():
	}
}
