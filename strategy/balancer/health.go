package balancer

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// rateMemory is about the number of calls that a failure rate is taken over.
const rateMemory = 32

// streak tells a run of failures that means an outage from one that is chance.
type streak struct {
	run              int
	rate, rateBefore float64 // of failures, now and before the run
}

// add takes an outcome that came gap after the one before.
func (s *streak) add(failed bool, gap time.Duration) {
	if failed {
		if s.run == 0 {
			s.rateBefore = s.rate
		}
		s.run++
		s.rate += (1 - s.rate) / rateMemory
		return
	}
	s.run = 0
	if s.rate < 1e-3 {
		s.rate = 0
	} else { // A failing endpoint gets few calls, so a success after a long gap counts for more.
		s.rate *= 1 - min(max(gap.Seconds()/10, 1.0/rateMemory), 0.5)
	}
}

// isTooLong reports whether the run has the least length, and is too unlikely to be chance.
// Where half of all requests fail, ejecting on short runs would only crowd the other endpoints.
func (s *streak) isTooLong(least int) bool {
	return s.run >= least && (s.run/20 >= least || math.Pow(s.rateBefore, float64(s.run)) < 1e-4)
}

// tier finds that a whole tier is down sooner than its endpoints would one by one.
type tier struct {
	troubled atomic.Bool // Without it a success has nothing to change, and takes no lock.
	mu       sync.Mutex
	streak   streak
}

// add takes an outcome, and reports whether the tier is down. That takes the failures that
// would eject four endpoints, with no success between them.
func (t *tier) add(failed bool, ejectAfter int) (down bool) {
	if !failed && !t.troubled.Load() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streak.add(failed, 0)
	t.troubled.Store(t.streak.rate > 0)
	return failed && t.streak.isTooLong(4*min(ejectAfter, math.MaxInt/4))
}

// latencyNoise is a difference in latency that says more of this process than of an endpoint.
const latencyNoise = time.Millisecond

// latency follows the time of an endpoint's good answers.
type latency struct {
	mean, peak time.Duration
	answered   time.Duration // mean as of the last answer, without the abandoned calls since
	samples    int           // up to warmUp
	at         time.Duration
}

// warmUp is the number of samples before a latency is trusted. Of those the quickest counts,
// since the first calls also pay for their connections.
const warmUp = 3

func (l *latency) add(took, now time.Duration) {
	l.peak = max(took, l.peak-l.peak/64)
	switch {
	case l.samples < warmUp:
		l.samples++
		if l.samples == 1 || took < l.mean {
			l.mean = took
		}
	case took > l.mean: // One slow call is no slow endpoint.
		l.mean += (min(took, 4*(l.mean+latencyNoise)) - l.mean) / 8
	default: // A slow endpoint gets few calls, so each must count for more.
		l.mean -= time.Duration(float64(l.mean-took) * min(max(float64(now-l.at)/float64(time.Second), 1.0/8), 0.5))
	}
	l.at = now
}

// reading is what a table needs to know of an endpoint.
type reading struct {
	state               State
	failureRate         float64
	calm                bool          // it could probably take more calls
	latency             time.Duration // 0 if it is not yet trusted
	ramp                float64       // the part of its share that a slow start allows
	heardAt, answeredAt time.Duration
	due                 time.Duration // when it is probed, or its rest ends
}

func (e *endpoint) read(now time.Duration) reading {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := reading{state: e.state, failureRate: e.streak.rate, ramp: 1, heardAt: max(e.heardAt, e.latency.at), answeredAt: e.answeredAt, due: e.restEnd}
	r.calm = e.streak.rate+e.overdue < 0.1 && now >= e.strainedUntil
	if e.state == Ejected {
		r.due = e.probeDue()
	}
	if e.latency.samples == warmUp {
		r.latency = e.latency.mean + latencyNoise
	}
	if since := now - e.returnedAt; since < e.slowStart {
		r.ramp = max(float64(since)/float64(e.slowStart), 0.1)
	}
	return r
}

// merit returns the part of its share that an endpoint deserves, beside the usual latency and the
// lowest failure rate of its tier. Small differences cost nothing, so that weights hold among
// healthy endpoints, and large ones nearly everything.
func (r *reading) merit(usual time.Duration, lowestRate float64, now time.Duration) float64 {
	merit := 1.0
	if tolerated := 1.5 * float64(usual); float64(r.latency) > tolerated {
		x := tolerated / float64(r.latency)
		merit = x * x * x * x
	}
	if f := r.failureRate; f > lowestRate {
		chance := 2 * math.Sqrt(f*(1-f)/(2*rateMemory))
		merit *= math.Pow(1-max(f-lowestRate-chance, 0), 16)
	}
	// It keeps a trickle of calls, and more as its last news ages, so that it can recover.
	age := min((now - r.heardAt).Minutes(), 1)
	return max(merit, 0.002, age*age)
}
