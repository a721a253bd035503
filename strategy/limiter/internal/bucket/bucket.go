package bucket

import (
	"cmp"
	"sync"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

// refusalShows is how long a refusal keeps a key from being shown as healthy.
const refusalShows = 5 * time.Second

// bucket is the state of one key. A queued call takes nothing until its turn, so one
// that leaves costs the others nothing. The call at the front sets the timer for that turn.
type bucket struct {
	mu sync.Mutex
	queue.Queue[waiting]
	owner      *Set // nil until the first use
	key        keyHash
	opts       *Config
	at         time.Duration // the reading up to which tokens have been earned and handed out
	pause      pause
	answerTime answerTime
	patience   patience
	observed   observed
	saving     saving
	// refusingUntil is how long a snapshot shows the latest refusal.
	refusingUntil time.Duration

	tokens     float64 // below 0 it is a debt
	queuedCost float64
	earmarked  float64 // the tokens of each [Earmark] that has not ended
	refunded   int     // see [Set.NoteRefund]
}

// order is what a call asks of a bucket.
type order struct {
	cost    int
	earmark bool
}

type waiter = queue.Waiter[waiting]

// waiting is what a bucket knows of a queued call. Its times are readings of the [timeline].
type waiting struct {
	order     order
	paused    time.Duration // what was left of a pause on arrival
	forgotten bool          // Its cost is no longer part of queuedCost.
	arrived   time.Duration
	timeLeft  time.Duration // on arrival
	giveUp    time.Duration // the last reading at which it may be admitted
	deadline  time.Time     // the context's, if that is what set giveUp
	skipAt    time.Duration // when it leaves the spread after a pause, if that would make it late
}

// take returns nil once call has its tokens, and notes in it when that was and any wait.
func (b *bucket) take(ctx pipeline.Context, owner *Set, call *Call, earmark bool) error {
	w, err := b.enter(ctx, owner, call, order{cost: call.Cost, earmark: earmark})
	if w != nil {
		opts := owner.config.Load()
		noWait := opts.NoWait(ctx)
		if noWait == nil && w.Call.paused > 0 && call.OfEndpoint && movesOn(ctx) {
			noWait = outcome.WithRetryAfter(opts.Refusal, w.Call.paused)
		}
		err = b.Wait(ctx, &b.mu, w, b, noWait)
		call.began = owner.time.now()
		call.waited, call.deadline = call.began-w.Call.arrived, w.Call.arrived+w.Call.timeLeft
	}
	return err
}

// movesOn reports whether a balancer will offer a refused call to another endpoint.
func movesOn(ctx pipeline.Context) bool {
	choice := pipeline.ChoiceOf(ctx)
	return choice != nil && choice.MoveOn()
}

// enter takes the tokens, or else returns a place in the queue or a refusal.
func (b *bucket) enter(ctx pipeline.Context, owner *Set, call *Call, o order) (*waiter, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.start(owner, call.Key)
	b.advance()
	call.began = b.at
	place := b.Len() + 1
	earned, spread := b.until(b.queuedCost+float64(o.cost)+b.savedFrom(o.cost)), b.pause.until(b.at, place, place)
	if place == 1 && earned == 0 && spread == 0 {
		if b.tokens >= b.room() {
			b.answerTime, b.patience = 0, patience{}
		}
		b.spend(o)
		return nil, nil
	}
	if err := b.opts.CheckCost(o.cost); err != nil { // The burst has just been lowered.
		return nil, err
	}

	longest := cmp.Or(b.opts.MaxWait, queue.Forever)
	var binding time.Time // the deadline, if it is what bounds the wait
	timeLeft := queue.Forever
	if deadline, ok := ctx.Deadline(); ok && place <= b.opts.MaxQueue && earned <= longest {
		timeLeft = min(max(deadline.Sub(ctx.Clock().Now()), 0), queue.Forever)
		// A turn at the deadline itself is too late.
		latest := timeLeft - 1
		if place > 1 {
			latest -= b.answerTime.of(timeLeft)
		}
		if latest < longest {
			longest, binding = latest, deadline
		}
	}
	switch {
	case place <= b.opts.MaxQueue && earned <= longest:
	case earned == 0: // Spreading calls out after a pause is no reason to refuse one.
		b.spend(o)
		return nil, nil
	default:
		b.saveFor(o.cost, earned)
		return nil, b.tooLate(earned, binding)
	}
	if spread > 0 {
		b.WakeFront() // One more call shares the spread, so each turn comes sooner.
	}
	b.queuedCost += float64(o.cost)
	giveUp := b.at + longest
	return b.Push(waiting{order: o, paused: b.pause.left(b.at), arrived: b.at, timeLeft: timeLeft, giveUp: giveUp, deadline: binding, skipAt: b.pause.skipAt(b.at, giveUp)}), nil
}

// start gives b its whole burst, or what key had left when it was last dropped, unless b is in use.
func (b *bucket) start(owner *Set, key string) {
	if b.owner != nil {
		return
	}
	b.owner, b.key, b.at, b.FrontKeepsTime = owner, hashOf(key), owner.time.now(), true
	b.opts = owner.config.Load()
	b.tokens = b.room()
	if p := owner.pausedAll.Load(); p != nil {
		b.pause = p.staggered(b.key)
	}
	if kept, ok := owner.dropped.take(b.key); ok {
		b.tokens = min(kept.tokens, b.tokens)
		if kept.pauseEnd > b.at {
			b.pause.extend(newPause(b.at, kept.pauseEnd-b.at))
		}
	}
}

// change applies f, if b is in use, and serves the queue by the result. Call it without the lock.
func (b *bucket) change(f func(*bucket)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner != nil {
		b.advance()
		f(b)
		b.admitUpTo(b.at)
		b.WakeFront()
	}
}

// room returns the most tokens that b can have.
func (b *bucket) room() float64 { return float64(b.opts.Burst) - b.earmarked }

func (b *bucket) add(tokens float64) { b.tokens = min(b.tokens+tokens, b.room()) }

func (b *bucket) spend(o order) {
	b.tokens -= float64(o.cost)
	if o.earmark {
		b.earmarked += float64(o.cost)
	} else {
		b.endSaving(o.cost)
	}
	b.observed.spend(float64(o.cost))
	b.pause.noteStart(b.at)
}

// undo reverses spend.
func (b *bucket) undo(o order) {
	if o.earmark {
		b.earmarked -= float64(o.cost)
	}
	b.observed.spend(-float64(o.cost))
	b.add(float64(o.cost))
}

func (b *bucket) addPause(p pause) {
	b.pause.extend(p)
	b.refuseLate()
}

// until returns the time from b.at until that many tokens have come and may be spent.
func (b *bucket) until(tokens float64) time.Duration {
	paused := max(b.pause.left(b.at), b.observed.until(b.at))
	if paused == 0 {
		return b.opts.timeToEarn(tokens - b.tokens)
	}
	return paused + b.opts.timeToEarn(tokens-min(b.tokens+b.opts.earnedIn(paused), b.room()))
}

// untilFront returns the time to the turn of the call at the front.
func (b *bucket) untilFront() time.Duration {
	cost := float64(b.Front().Call.order.cost)
	if cost > b.room() {
		return queue.Forever // It is woken when an earmarked call starts or leaves.
	}
	return max(b.until(cost), b.pause.until(b.at, 1, b.Len()))
}

// tooLate refuses a call whose turn is too far off. The deadline is zero unless it is
// the reason.
func (b *bucket) tooLate(turn time.Duration, deadline time.Time) error {
	turn, b.refusingUntil = b.pause.hint(b.at, max(turn, 1)), b.at+refusalShows
	err := outcome.WithRetryAfter(b.opts.Refusal, turn)
	if deadline.IsZero() {
		return err
	}
	return &outcome.NoTimeError{Delay: turn, Deadline: deadline, Err: err}
}

// Serve also refuses w when its time is up, since a debt or an earmark can put its turn off.
func (b *bucket) Serve(w *waiter) time.Duration {
	if !w.Queued() {
		b.forget(w)
	}
	b.advance()
	switch {
	case !w.Queued():
	case b.at >= w.Call.skipAt && b.until(b.queuedCost) == 0:
		b.admit(w)
	case b.at >= w.Call.giveUp:
		b.turnAway(w)
	}
	if !w.Queued() {
		return 0
	}
	d := w.Call.giveUp - b.at
	if w.Call.skipAt > b.at {
		d = min(d, w.Call.skipAt-b.at)
	}
	if w == b.Front() {
		d = min(d, b.untilFront())
	}
	if d > queue.Forever/2 {
		return 0
	}
	return max(d, 1)
}

func (b *bucket) TakeBack(w *waiter) {
	b.advance()
	b.undo(w.Call.order)
	b.WakeFront()
}

func (b *bucket) admit(w *waiter) {
	b.spend(w.Call.order)
	b.leave(w, nil)
}

// turnAway refuses w, with a hint to come back when the queue has been served.
func (b *bucket) turnAway(w *waiter) { b.leave(w, b.tooLate(b.until(b.queuedCost), w.Call.deadline)) }

// leave ends the wait of w with err. Nil admits it.
func (b *bucket) leave(w *waiter, err error) {
	b.Dismiss(w, err)
	b.forget(w)
}

// forget stops counting the cost of w, which has left the queue. A second call has no effect.
func (b *bucket) forget(w *waiter) {
	if !w.Call.forgotten {
		w.Call.forgotten, b.queuedCost = true, b.queuedCost-float64(w.Call.order.cost)
	}
	if b.Len() == 0 {
		b.queuedCost = 0 // Huge costs may have left a rounding error.
	}
}

// advance brings b up to the present and to the owner's options.
func (b *bucket) advance() {
	b.admitUpTo(max(b.owner.time.now(), b.at))
	if opts := b.owner.config.Load(); opts != b.opts {
		b.opts = opts
		b.add(0)
		b.refuseLate()
		b.WakeFront()
	}
}

// admitUpTo takes each call's tokens as of when they fell due, so a late timer does not lower the rate.
func (b *bucket) admitUpTo(now time.Duration) {
	for b.Len() > 0 {
		wait := b.untilFront()
		if wait > now-b.at {
			break
		}
		b.earn(wait)
		if w := b.Front(); b.Len() > 1 && b.wouldBeWasted(w) {
			b.turnAway(w)
		} else {
			b.admit(w)
		}
	}
	b.earn(now - b.at)
}

// wouldBeWasted reports whether the caller of w is likely to leave before its answer.
func (b *bucket) wouldBeWasted(w *waiter) bool {
	waited := b.at - w.Call.arrived
	// The time for an answer may have grown since w came.
	return w.Call.timeLeft-waited < b.answerTime.of(w.Call.timeLeft) || b.patience.outlastedBy(waited)
}

func (b *bucket) earn(d time.Duration) {
	b.at += d
	b.add(b.opts.earnedIn(d))
}

// refuseLate refuses the queued calls whose turns would now come too late, or never.
func (b *bucket) refuseLate() {
	var ahead float64
	for w := b.Front(); w != nil; {
		next, earned := w.Next(), b.until(ahead+float64(w.Call.order.cost))
		if err := b.opts.CheckCost(w.Call.order.cost); err != nil {
			b.leave(w, err)
		} else if earned > w.Call.giveUp-b.at {
			b.leave(w, b.tooLate(earned, w.Call.deadline))
		} else {
			ahead += float64(w.Call.order.cost)
			w.Call.skipAt = b.pause.skipAt(b.at, w.Call.giveUp)
			if w.Call.skipAt < queue.Forever {
				w.Wake()
			}
		}
		w = next
	}
}

// stock returns the state of b. One that has not been used has the whole burst of its owner.
func (b *bucket) stock(owner *Set) Stock {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner == nil {
		return Stock{Tokens: float64(cmp.Or(owner.config.Load(), new(Config)).Burst)}
	}
	b.advance()
	return Stock{Tokens: b.tokens, Queued: int64(b.Len()), Paused: b.pause.left(b.at), Refusing: b.at < b.refusingUntil}
}

// retire hands what b has spent, and its pause, to the owner's ledger, so that the table can always drop b.
func (b *bucket) retire() bool {
	b.change(func(b *bucket) {
		// The ledger forgets a key that has its whole burst, which must not happen before the pause ends.
		b.tokens = min(b.tokens, b.room()-b.opts.earnedIn(b.pause.left(b.at)))
		if b.opts.timeToEarn(b.room()-b.tokens) > 0 {
			b.owner.dropped.put(b)
		}
	})
	return true
}
