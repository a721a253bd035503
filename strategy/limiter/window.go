package limiter

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// window counts the calls of a span of time. Times are in seconds.
type window struct {
	began time.Duration
	// Of the calls that arrived, first were first attempts. Met sums the calls in flight
	// that they found, themselves included.
	arrived, first int
	met            float64
	heldBack       bool // a call had to wait, or was refused

	ended                              int
	busy                               float64 // the time for which they held a permit
	answered, failed, overloaded, late int
	sum, sumLog, sumLog2               float64 // of the latencies of the answers
}

// add counts a call that has ended. One that was not answered is in the shares only if it votes.
func (w *window) add(e *ending, took, usual float64, votes bool) {
	w.ended, w.busy = w.ended+1, w.busy+took
	switch {
	case e.answered():
		// One answer that takes next to no time, such as a cache hit, would outweigh all the others.
		x := math.Log(max(took, usual/32))
		w.answered, w.sum, w.sumLog, w.sumLog2 = w.answered+1, w.sum+took, w.sumLog+x, w.sumLog2+x*x
	case !votes:
	case e.late():
		w.late++
	case e.kind == outcome.KindOverloaded:
		w.overloaded++
	default:
		w.failed++
	}
}

// notableRise is the least rise in latency that counts as one.
const notableRise = 1.3

// reading sums up a window that has answers. Times are in seconds.
type reading struct {
	answers float64
	// mean and typical are the arithmetic and the geometric mean of their latency. A few
	// slow calls hardly move the second. Variance is that of its logarithm.
	mean, typical, variance float64
	// goodput is the answers in a second, and throughput the calls that ended in any way.
	goodput, throughput float64
	// concurrency is the calls in flight that the ended calls account for.
	concurrency float64
	// arrivals is the first attempts in a second, and met the calls in flight that a call found.
	arrivals, met float64
	// These are shares of the calls that ended.
	failed, overloaded, late float64
}

func (w *window) read(now time.Duration) reading {
	n, length := float64(w.answered), max(now-w.began, 1).Seconds()
	all, meanLog := float64(w.answered+w.failed+w.overloaded+w.late), w.sumLog/n
	return reading{
		answers: n, mean: w.sum / n, typical: math.Exp(meanLog), variance: max(w.sumLog2/n-meanLog*meanLog, 0),
		goodput: n / length, throughput: float64(w.ended) / length, concurrency: w.busy / length, met: w.met / float64(max(w.arrived, 1)), arrivals: float64(w.first) / length,
		failed: float64(w.failed) / all, overloaded: float64(w.overloaded) / all, late: float64(w.late) / all,
	}
}

// blend moves r toward s by a weight from 0 to 1.
func (r *reading) blend(s reading, weight float64) {
	mix := func(x *float64, y float64) { *x += weight * (y - *x) }
	r.answers = min(r.answers+s.answers, s.answers/weight)
	mix(&r.mean, s.mean)
	mix(&r.typical, s.typical)
	mix(&r.variance, s.variance)
	mix(&r.goodput, s.goodput)
	mix(&r.throughput, s.throughput)
	mix(&r.concurrency, s.concurrency)
	mix(&r.met, s.met)
	mix(&r.arrivals, s.arrivals)
	mix(&r.failed, s.failed)
	mix(&r.overloaded, s.overloaded)
	mix(&r.late, s.late)
}

func (r reading) answeredShare() float64 { return 1 - r.failed - r.overloaded - r.late }

// strain is the logarithm of what an answer costs. A queue raises it through latency, and
// a dependency that sheds load through the calls that it does not answer.
func (r reading) strain() float64 { return math.Log(r.typical) - 2*math.Log(r.answeredShare()) }

// strainError is the standard error of strain.
func (r reading) strainError() float64 {
	return math.Sqrt((r.variance + 4*(1-r.answeredShare())) / r.answers)
}

// crowding estimates how many times more calls were in flight than the dependency needs
// to be busy, given its reading with no queue.
func (r reading) crowding(idle reading) float64 {
	lost := idle.answeredShare() / r.answeredShare()
	return (1 + (r.typical-idle.typical)/idle.mean) * lost * lost
}

// slowerThan returns the logarithm of the rise in latency from before to r, or 0 if it is
// small or chance could explain it.
func (r reading) slowerThan(before reading) float64 {
	rise := math.Log(r.typical / before.typical)
	if rise < math.Log(notableRise) || rise < 2.5*math.Sqrt(r.variance/r.answers+before.variance/before.answers) {
		return 0
	}
	return rise
}

// moreOften reports whether a share of r's calls is clearly above the usual one.
func (r reading) moreOften(share, usual float64) bool {
	calls := r.answers / r.answeredShare()
	return share-usual > max(0.1, 3*math.Sqrt(max(usual, 1/calls)/calls))
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s*float64(time.Second), float64(forever)))
}
