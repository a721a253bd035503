package balancer

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// rateMemory is about the number of calls that a failure rate is taken over.
const rateMemory = 32

// streak counts failures in a row, and keeps the usual failure rate to compare them with.
type streak struct {
	run              int
	rate, rateBefore float64 // of failures, now and before the run
}

// add records an outcome. Gap is the time since the previous one.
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

// isTooLong reports whether the run is at least least long, and unlikely at the usual failure rate. If half of all
// calls fail, short runs are normal, and an ejection would only crowd the other endpoints.
func (s *streak) isTooLong(least int) bool {
	return s.run >= least && (s.run/20 >= least || math.Pow(s.rateBefore, float64(s.run)) < 1e-4)
}

// tier counts failures across its endpoints, to notice an outage of them all sooner.
type tier struct {
	troubled atomic.Bool // While this is false, a success needs no lock.
	mu       sync.Mutex
	streak   streak
}

// add records an outcome, and reports whether the tier is down: four times ejectAfter calls failed in a row.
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

// latencyNoise is added to latencies, so that scheduling noise does not make an endpoint look slow.
const latencyNoise = time.Millisecond

// latency tracks how long an endpoint's successful calls take.
type latency struct {
	mean, peak time.Duration
	answered   time.Duration // the mean at the last success, before any abandoned calls
	samples    int           // up to warmUp
	at         time.Duration
}

// warmUp is the number of samples needed to trust a latency. The quickest is kept, since early calls also connect.
const warmUp = 3

func (l *latency) add(took, now time.Duration) {
	l.peak = max(took, l.peak-l.peak/64)
	switch {
	case l.samples < warmUp:
		l.samples++
		if l.samples == 1 || took < l.mean {
			l.mean = took
		}
	case took > l.mean: // The sample is capped, so one slow call has little effect.
		l.mean += (min(took, 4*(l.mean+latencyNoise)) - l.mean) / 8
	default: // A slow endpoint gets few calls, so each must count for more.
		l.mean -= time.Duration(float64(l.mean-took) * min(max(float64(now-l.at)/float64(time.Second), 1.0/8), 0.5))
	}
	l.at = now
}

// reading is a copy of an endpoint's state, for building a table.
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

// merit returns a factor for the endpoint's weight, by comparing its latency and failure rate with its tier's.
// Small differences give 1, so healthy endpoints keep their weights. Large ones give nearly 0.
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
	// Always send it a few calls, and more as its data ages, so that a recovery is noticed.
	age := min((now - r.heardAt).Minutes(), 1)
	return max(merit, 0.002, age*age)
}
