package bucket

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

// After a pause, calls resume over a time that is this part of it, and at most longestSpread.
const (
	spreadDivisor = 4
	longestSpread = 5 * time.Second
)

// pause is a time in which no call starts, and a spread after it, which the calls that waited
// share evenly. Its times are readings of a [timeline]. The zero pause is over.
type pause struct {
	end, spreadEnd time.Duration
	resumed        bool          // a call has started since the end
	lastStart      time.Duration // of the latest such call
	shares         float64       // counts the calls of nextShare
}

func newPause(now, d time.Duration) pause {
	d = min(d, check.MaxDuration)
	return pause{end: now + d, spreadEnd: now + d + min(d/spreadDivisor, longestSpread)}
}

// staggered returns p for one of many keys, so that their first calls do not start together.
func (p pause) staggered(key keyHash) pause {
	if key != hashOf("") {
		p.end += time.Duration(float64(p.spreadEnd-p.end) * float64(key) / math.MaxUint64)
	}
	return p
}

// extend makes p last as long as other does, if that is longer.
func (p *pause) extend(other pause) {
	if other.end > p.end {
		p.end, p.spreadEnd, p.resumed = other.end, max(p.spreadEnd, other.spreadEnd), false
	}
}

// left returns the time until the end.
func (p *pause) left(now time.Duration) time.Duration { return max(p.end-now, 0) }

// until returns the time until the nth of the calls that wait may start.
func (p *pause) until(now time.Duration, n, waiting int) time.Duration {
	if now >= p.spreadEnd {
		return 0
	}
	from := p.end
	if p.resumed {
		from, n, waiting = p.lastStart, n+1, waiting+1
	}
	return max(from+(p.spreadEnd-from)/time.Duration(waiting)*time.Duration(n-1)-now, 0)
}

func (p *pause) noteStart(now time.Duration) { p.resumed, p.lastStart = true, now }

// nextShare returns a number from 0 to 1. Steps of the golden ratio cover that range evenly, however
// many calls there turn out to be.
func (p *pause) nextShare() float64 {
	_, share := math.Modf(p.shares * math.Phi)
	p.shares++
	return share
}

// hint returns when a refused call should come back, given the time until its turn.
func (p *pause) hint(now, turn time.Duration) time.Duration {
	if p.left(now) == 0 {
		return turn
	}
	return turn + time.Duration(p.nextShare()*float64(p.spreadEnd-p.end))
}

// skipAt returns when a call that must start by giveUp stops waiting for its place in the spread. That
// is within half of the time that the pause leaves it, or never if it can wait out the spread.
func (p *pause) skipAt(now, giveUp time.Duration) time.Duration {
	from := max(p.end, now)
	if half := (giveUp - from) / 2; now < p.spreadEnd && from+half < p.spreadEnd {
		return from + time.Duration(p.nextShare()*float64(half))
	}
	return queue.Forever
}
