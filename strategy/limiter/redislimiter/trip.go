package redislimiter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// errExited is the error of a round trip in which a hook of the client called runtime.Goexit.
var errExited = errors.New("redis client ended its goroutine")

// errBacklog refuses a call that Redis had no time for. Left to the fallback, a
// flood of calls would switch off the limit that is there to stop it.
var errBacklog = fmt.Errorf("%w: too many calls wait for redis", limiter.ErrRateLimited)

// errLeft says that the caller's context ended during a round trip, which goes on.
var errLeft = errors.New("caller left its round trip")

// answer is the end of a round trip.
type answer struct {
	turn     turn
	err      error
	panicked *pipeline.Panic
}

// trip is one round trip to Redis.
type trip struct {
	limiter *Limiter
	opts    *Options
	caller  pipeline.Context
	request request
	ticket  ticket
	start   time.Time

	answers     chan answer // receives once
	callerLeft  chan bool   // receives true if the caller leaves, and is closed when it returns
	stopTimeout func() bool // reports false if the timeout has already given the answer
}

// roundTrip sends r to Redis. Its error is errBacklog if Redis answers but there was no
// room for r in time, and errLeft if ctx ended during the round trip. Any other means
// that Redis is unavailable or that ctx ended before r was sent.
//
// By default go-redis ignores a context while it reads, so the round trip runs in
// a goroutine that the caller can leave behind. Its verdict does not depend on the
// caller: a short deadline neither makes an outage nor hides one. If the caller
// leaves, that goroutine passes a timely answer to undo, unless it is nil.
func (l *Limiter) roundTrip(ctx pipeline.Context, o *Options, r request, undo func(turn)) (turn, error) {
	// Only a new call pays for a probe, so nothing else ever waits for a shard that is down.
	ticket, ok := l.health.admit(o, r.key, r.action == actionTake)
	if !ok {
		l.findReplacement(o)
		return turn{}, ErrUnavailable
	}
	tr := &trip{
		limiter: l, opts: o, caller: ctx, request: r, ticket: ticket, start: time.Now(),
		answers: make(chan answer, 1), callerLeft: make(chan bool, 1),
	}
	defer close(tr.callerLeft)
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.Timeout)
	tr.stopTimeout = context.AfterFunc(limited, func() {
		tr.finish(answer{err: &outcome.TimeoutError{Limit: o.Timeout}})
	})

	switch err := ticket.shard.enter(ctx, limited, o.Timeout/2, tr.backlogged); {
	case err == nil:
		go func() {
			defer ticket.shard.leave()
			defer cancel()
			tr.run(limited, undo)
		}()
	case limited.Err() == nil && tr.stopTimeout():
		l.health.abandon(ticket)
		cancel()
		return turn{}, err
	default:
		cancel()
	}
	return tr.awaitAnswer()
}

// roundTripUncancelled sends r even if ctx is done, and waits for the answer no longer than the timeout.
func (l *Limiter) roundTripUncancelled(ctx pipeline.Context, o *Options, r request) (turn, error) {
	return l.roundTrip(ctx.WithContext(context.WithoutCancel(ctx)), o, r, nil)
}

// run sends the request, after any probe, and gives the answer unless the timeout has.
func (tr *trip) run(limited context.Context, undo func(turn)) {
	a := answer{err: errExited}
	defer func() {
		if v := recover(); v != nil {
			a.panicked, a.err = pipeline.CatchPanic(tr.caller, v), fmt.Errorf("redis client panicked: %v", v)
		}
		if inTime := tr.stopTimeout(); !inTime {
			return
		}
		tr.finish(a)
		if a.err == nil && undo != nil && <-tr.callerLeft {
			undo(a.turn)
		}
	}()
	if key := tr.ticket.probeKey; key != "" && key != tr.request.key {
		if err := tr.limiter.probe(limited, tr.caller.Clock(), tr.opts, tr.ticket); err != nil {
			a.err = err
			return
		}
	}
	a.turn, a.err = tr.request.run(limited, tr.opts)
}

// finish judges the shard by a, and passes a to the caller.
func (tr *trip) finish(a answer) {
	liveness := &tr.ticket.shard.liveness
	if a.err == nil {
		liveness.noteAnswer(tr.start)
	}
	if ranOut(a.err) && tr.ticket.probeKey == "" && (liveness.starved(tr.opts.Timeout) || tr.backlogged()) {
		a.err = errBacklog
	} else {
		tr.limiter.record(tr.ticket, tr.caller.Clock(), tr.opts, tr.request.key, a.err)
	}
	tr.answers <- a
}

func (tr *trip) backlogged() bool {
	return tr.ticket.probeKey == "" && tr.ticket.shard.liveness.backlogged(tr.start, tr.opts.Timeout/2)
}

func (tr *trip) awaitAnswer() (turn, error) {
	select {
	case a := <-tr.answers:
		if a.panicked != nil {
			a.panicked.Raise(tr.caller)
		}
		return a.turn, a.err
	case <-tr.caller.Done():
		tr.callerLeft <- true
		return turn{}, errLeft
	}
}

// record notes the verdict of a round trip, and acts on it.
func (l *Limiter) record(t ticket, c clock.Clock, o *Options, key string, err error) {
	l.health.record(t, c, o, key, err)
	if err == nil {
		l.health.clearUnused(o, t.shard)
	} else {
		l.findReplacement(o)
	}
}

// findReplacement has the client look for a new master. Calls that skip Redis do so
// too, since waiting for a probe to fail would cost another interval.
func (l *Limiter) findReplacement(o *Options) {
	if due := l.health.claimReload(); due {
		reloadSlots(o.Client)
	}
}

// probe tries the key that failed, at no cost in tokens. An answer ends the outage
// at once, since the call's own round trip may not fit in the time left.
func (l *Limiter) probe(limited context.Context, c clock.Clock, o *Options, t ticket) error {
	err := touch(limited, o, t.probeKey)
	if redis.HasErrorPrefix(err, "NOPERM") {
		return nil // it may concern that key alone, so the call's own key decides
	}
	if err == nil && limited.Err() == nil {
		l.health.record(t, c, o, t.probeKey, nil)
	}
	return err
}

// ranOut reports whether err is a lack of time or of connections.
func ranOut(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted)
}
