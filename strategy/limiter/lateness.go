package limiter

import (
	"math"
	"time"
)

const (
	// falseAlarm is the chance below which a run of late calls is not put down to luck.
	falseAlarm = 1e-5
	// lateMemory is about how many calls the usual share of late ones is taken from.
	lateMemory = 50
)

// lateness tells a dependency that has stopped answering from one at which some calls
// always time out. A call is late if it timed out or its caller left.
type lateness struct {
	// answeredAt is when the latest answer came, and newestAnswered when the newest call
	// that was answered began. Recent is the latency of the last few answers, in seconds.
	answeredAt, newestAnswered time.Duration
	recent                     float64
	// longest is about the longest that a call has lately taken to end late.
	longest time.Duration

	// run counts the late calls since the latest answer. It leaves out those that a
	// newer call overtook, since they were in no queue.
	run int
	// share is that of the late among the last calls, and shareBefore what it was when the run began.
	share, shareBefore float64
	calls              int
}

func (l *lateness) addAnswer(began, now time.Duration) {
	l.answeredAt, l.newestAnswered, l.run = now, max(l.newestAnswered, began), 0
}

// count adds a call to the usual share.
func (l *lateness) count(late bool) {
	if l.run == 0 {
		// This is the rule of succession: with few calls seen, a run is less of a surprise.
		l.shareBefore = l.share + (1-l.share)/float64(l.calls+2)
	}
	l.calls = min(l.calls+1, lateMemory)
	if l.share -= l.share / float64(l.calls); late {
		l.share += 1 / float64(l.calls)
	}
}

// stalls adds a late call to the run, and reports whether that is now too long for chance.
func (l *lateness) stalls(began, now time.Duration, usualLatency float64) bool {
	if l.recent > 0 && began <= l.newestAnswered {
		return false
	}
	l.run++
	return l.run >= 3 && math.Pow(l.shareBefore, float64(l.run)) < falseAlarm && now-l.answeredAt >= min(now-began, seconds(2*usualLatency))
}
