package limiter

import (
	"cmp"
	"math"
	"time"

	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

// backlog decides, with the methods below, how long the calls of an [Adaptive] wait and in
// which order.
//
// Without a limit, the calls that wait here would wait in the dependency's queue, and be
// served as long as that is shorter than their patience. So until then none is refused.
// Well beyond it a bare call would fail anyway, and a refusal should come quickly.
type backlog struct {
	// lost counts the calls that have left unserved since the queue formed.
	lost float64
	// unhindered counts the calls in a row that did not have to wait.
	unhindered int
	// leftAfter, unless 0, is about the longest that a caller has lately stayed before it
	// cancelled. Outlasted says that another has waited longer than that.
	leftAfter time.Duration
	outlasted bool
}

// shrink takes a call that did not have to wait.
func (b *backlog) shrink(c *control) {
	// Even in an overload a short queue runs empty, by chance or for a window after a raise.
	if b.unhindered++; float64(b.unhindered) < max(10, c.limit/2) || c.phase == raising && c.episode.unused == 0 {
		return
	}
	if b.lost *= 0.9; b.lost < 0.1 {
		b.lost, b.outlasted = 0, false
	}
}

func (b *backlog) noteLeft(after time.Duration) { b.leftAfter = max(after, b.leftAfter-b.leftAfter/64) }

func (b *backlog) noteWaiting(waited time.Duration) {
	b.outlasted = b.outlasted || b.leftAfter > 0 && waited > b.leftAfter+b.leftAfter/4
}

// patience is how long callers stay, if they have all shown that by cancelling.
func (b *backlog) patience() time.Duration {
	if b.leftAfter == 0 || b.outlasted {
		return forever
	}
	return b.leftAfter
}

// bareDelay estimates how long a call would wait at the dependency if there were no limit.
func (s *adaptiveState) bareDelay() time.Duration {
	c := &s.control
	return seconds((float64(s.Len()) + s.backlog.lost) / max(c.latest.throughput, c.idle.goodput, 1e-9))
}

const (
	// This many calls in the queue keep even a small dependency busy.
	callsInHand = 6
	// A call that outranks some in the queue may wait this many times as long in a deep overload.
	favour = 8
)

// depth returns bareDelay as a multiple of what a call can wait that has the given time left.
func (s *adaptiveState) depth(left time.Duration, opts *AdaptiveOptions) float64 {
	return float64(s.bareDelay()) / float64(max(min(left, opts.maxWait(), s.backlog.patience()), 1))
}

// briefWait returns how long a call should wait if the overload is so deep that it would
// have failed with no limit too, and otherwise forever. The call has the given time left.
func (s *adaptiveState) briefWait(left time.Duration, opts *AdaptiveOptions) time.Duration {
	c := &s.control
	if c.firstGuess() {
		return forever // Nothing has yet shown what the dependency can do.
	}
	if c.phase == stalled || s.depth(left, opts) <= 2 {
		return forever
	}
	return seconds(max(2*c.usualLatency(), callsInHand/c.latest.throughput))
}

// hasEnoughWaiting reports whether l already has all the calls that can be served in a
// brief wait. It is then cheaper to refuse a call at once than after that wait.
func (s *adaptiveState) hasEnoughWaiting(l *queue.Lane, brief time.Duration, opts *AdaptiveOptions) bool {
	return brief != forever && opts.OverloadWait == 0 && float64(l.Len()) > callsInHand+brief.Seconds()*s.control.latest.throughput && !s.Outranks(l)
}

// dropStale refuses the calls that began to wait before the overload became deep, and that
// newer ones would pass over until their callers left. If the overload ended now they could
// still be served, so this waits until it is twice as deep again.
func (s *adaptiveState) dropStale(now, brief time.Duration, opts *AdaptiveOptions) {
	for w := s.Front(); w != nil && brief != forever; w = s.Front() {
		if waited := now - w.Call.began; waited/2 <= brief || waited/favour <= brief && s.Outranks(w.Lane()) || waited <= opts.OverloadWait || s.depth(w.Call.timeLeft, opts) <= 4 {
			return
		}
		s.turnAway(w, reasonWaitExpired, now, opts)
	}
}

// longestWait returns how long a call may wait in l that has the given time left.
func (s *adaptiveState) longestWait(left, brief time.Duration, l *queue.Lane, opts *AdaptiveOptions) time.Duration {
	c, usual := &s.control, s.control.usualLatency()
	needs := max(target*usual, 1.25*c.lateness.recent)
	if c.phase == holding {
		needs = 1.25 * c.latest.typical * math.Exp(math.Sqrt(c.latest.variance))
	}
	wait := min(opts.maxWait(), max(left-seconds(needs), left/4))
	switch {
	case s.InFlight() >= opts.MaxLimit: // This bound is the user's, and so no guess.
		brief = seconds(10 * cmp.Or(usual, 0.01))
	case s.Outranks(l):
		brief = seconds(favour * brief.Seconds())
	}
	return max(min(wait, brief), min(opts.OverloadWait, opts.maxWait()))
}

// newestFirst reports whether the next permit should go to the newest call of l and not the oldest.
func (s *adaptiveState) newestFirst(now time.Duration, l *queue.Lane, opts *AdaptiveOptions) bool {
	c, oldest, leftAfter := &s.control, s.Oldest(l), s.backlog.leftAfter
	waited, mayWait := now-oldest.Call.began, oldest.Call.giveUp-oldest.Call.began
	switch delay := s.bareDelay(); {
	case opts.OverloadWait >= opts.maxWait():
		return false // Nobody is going to be refused, so nobody should be passed over.
	case c.phase == stalled:
		// A probe needs time. The oldest has that only if it is more patient than those who left.
		longest := max(c.lateness.longest, leftAfter)
		return waited <= longest+longest/4 || oldest.Call.timeLeft-waited <= longest
	case waited < leftAfter+leftAfter/4 && waited > leftAfter-seconds(2*c.latest.mean):
		return true // The oldest would probably leave before its answer.
	case s.Outranks(l) && float64(l.Len()) < max(2*callsInHand, c.limit):
		return false // All of these are going to be served.
	case delay < mayWait && waited > mayWait-max(delay, mayWait/4):
		return false // A bare call would have been served, so this one must be.
	case c.growth() > -0.1 && delay > min(mayWait, cmp.Or(leftAfter, forever)):
		return true // Not all can be served, and the newest have the most time left.
	default:
		// The oldest can be put off only if a deadline says by when to come back to it.
		return oldest.Call.timeLeft != forever && c.growth() > 0 && delay > seconds(10*c.idle.mean)
	}
}
