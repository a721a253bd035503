package bucket

import (
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// answerTime is the time before its deadline that a queued call needs for its answer. Without it, a
// standing queue starts every call just before its deadline, and the whole rate is spent on calls that
// time out. It is 0 until a call that waited has missed its deadline, and again once the bucket has
// filled. It turns a call away only when another waits for the same tokens.
type answerTime time.Duration

const (
	// A late call doubles the time, and an answer takes this part off it. The two balance when
	// about one call in 180 is late.
	answerDecay = 256
	// The queue is to blame for a late call only if the wait was at least this part of the time left after it.
	blameDivisor = 4
)

// learn takes the outcome of a call that waited. A timeout before the deadline is not the queue's doing.
func (a *answerTime) learn(call Call, kind outcome.Kind, now time.Duration) {
	switch {
	case kind == outcome.KindTimedOut && now >= call.deadline && call.waited >= (now-call.began)/blameDivisor:
		*a = max(*a, answerTime(2*(now-call.began)))
	case kind == outcome.KindAnswered:
		*a -= *a / answerDecay
	}
}

// of returns how much of a call's time to keep for its answer. A quarter is always left for
// waiting, so that calls still start, and correct the estimate, after a dependency has hung.
func (a answerTime) of(timeLeft time.Duration) time.Duration {
	return min(time.Duration(a), timeLeft/4*3)
}
