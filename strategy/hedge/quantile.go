package hedge

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// The histogram has 8 buckets for each doubling, from a microsecond to about an hour.
const bucketsPerDoubling, buckets = 8, 8 * 32

// quantile follows one quantile of recent latencies.
//
// Recent means about the last 50/(1-q) calls, or 1,000 for 0.95. The buckets round
// the value up by at most a tenth.
type quantile struct {
	q       float64
	needed  int // the samples that give the tail one of its own
	current atomic.Int64

	mu          sync.Mutex
	counts      [buckets]float64
	total       float64
	sinceUpdate int
}

// newQuantile returns nil unless q is between 0 and 1.
func newQuantile(q float64) *quantile {
	if !(q > 0 && q < 1) {
		return nil
	}
	return &quantile{q: q, needed: max(int(math.Round(1/(1-q))), 10)}
}

// value is a little above the quantile, so that calls that all take the same time are not
// hedged. It returns false for a nil q, or one that has seen too few calls.
func (q *quantile) value() (time.Duration, bool) {
	if q == nil {
		return 0, false
	}
	d := time.Duration(q.current.Load())
	return d, d > 0
}

func (q *quantile) add(d time.Duration) {
	// The margin keeps a latency that is just below a bucket's end from racing with the timer.
	bucket := int(min(max(math.Log2(1.01*float64(d)/float64(time.Microsecond))*bucketsPerDoubling, 0), buckets-1))
	q.mu.Lock()
	defer q.mu.Unlock()
	q.counts[bucket]++
	q.total++
	q.sinceUpdate++
	if q.sinceUpdate < 10 || q.total < float64(q.needed) {
		return
	}
	q.sinceUpdate = 0
	above := 0.0
	for bucket = buckets - 1; bucket > 0 && above+q.counts[bucket] <= (1-q.q)*q.total; bucket-- {
		above += q.counts[bucket]
	}
	q.current.Store(int64(float64(time.Microsecond) * math.Exp2(float64(bucket+1)/bucketsPerDoubling)))

	// Older calls count for less and less, and the tail keeps enough of them to be steady.
	if q.total >= float64(50*q.needed) {
		for i := range q.counts {
			q.counts[i] /= 2
		}
		q.total /= 2
	}
}

// learn gives the quantile the time of the first attempt. One that lost to a hedge took at least
// that long, and leaving it out would bring the delay down with every hedge. A quick failure says
// nothing of how long an answer takes.
func (r *race[T]) learn(winner *attempt[T]) {
	if r.recent == nil || winner == nil {
		return
	}
	if first := &r.attempts[0]; first == winner && first.Err == nil || first.returned && !first.judged {
		r.recent.add(first.Duration)
	}
}
