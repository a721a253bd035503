package limiter

import (
	"math"
	"time"
)

const (
	// A cut takes as many timeouts as would come in a row by this chance, given
	// how often calls usually time out, within these bounds.
	falseAlarm               = 1e-5
	minTimeouts, maxTimeouts = 3, 16
	// memory is about how many calls the usual share of timeouts is taken from.
	memory = 256
	// inertia is the weight, in answers, of past latency. It steadies small rounds.
	inertia = 2
	// relaxation is the time in which a limit doubles while calls are prompt.
	relaxation = 5 * time.Second
)

// control is the policy of an [Adaptive]: arithmetic alone, with no lock or clock.
//
// It works in rounds. A round is the calls admitted since the last decision, and
// ends when a quarter of them have been answered or a quarter have timed out.
// Judging calls by when they began keeps a slow tail, whose timeouts can come
// together, from looking like a queue, which delays every call.
type control struct {
	limit  float64 // 0 while there is none but MaxLimit
	round  round
	latest time.Duration // the start of the newest call

	base           time.Duration // the latency with no queue
	recent         time.Duration // the latency of the last answered round
	timeoutLatency time.Duration // how long callers wait, as of the last cut

	calls        int // up to memory
	timeoutShare float64
}

type round struct {
	after              time.Duration // its calls began later than this
	began              time.Duration
	admitted, answered int
	timeouts           samples
	evidence           int // the timeouts that a cut takes
	refused            bool
	// answers has those of earlier rounds too, or it would have only quick ones.
	answers samples
}

// admission is what is known of a call when it begins. It is zero for a call
// that is in no round.
type admission struct {
	began    time.Duration // no two calls have the same
	inFlight int           // itself included
}

// samples sums the latency of calls and the concurrency that they met.
type samples struct {
	n                 int
	latency, inFlight float64
}

func (s *samples) add(a admission, latency time.Duration) {
	s.n++
	s.latency += float64(latency)
	s.inFlight += float64(a.inFlight)
}

func (c *control) limitWithin(opts *AdaptiveOptions) int {
	if c.limit == 0 || c.limit >= float64(opts.MaxLimit) {
		return opts.MaxLimit
	}
	return max(int(c.limit), opts.MinLimit)
}

// admit reports whether a call may begin. A repeat is in no round, since calls
// that fail for reasons of their own would outvote the rest.
func (c *control) admit(now time.Duration, repeat bool, inFlight int, opts *AdaptiveOptions) (admission, bool) {
	r := &c.round
	if inFlight == 0 && r.admitted == 0 {
		c.relax(now, opts)
	}
	if inFlight >= c.limitWithin(opts) {
		r.refused = true
		return admission{}, false
	}
	if repeat {
		return admission{}, true
	}
	r.admitted++
	c.latest = max(now, c.latest+1)
	return admission{began: c.latest, inFlight: inFlight + 1}, true
}

// record takes the result of a call, which inFlight still includes.
func (c *control) record(a admission, now time.Duration, result Result, inFlight int, opts *AdaptiveOptions) {
	if a.began == 0 {
		return
	}
	r, latency := &c.round, max(now-a.began, 1)
	if opts.MaxLatency > 0 && latency > opts.MaxLatency && result != Ignored {
		result, latency = TimedOut, opts.MaxLatency
	}
	c.observe(a, result, latency)
	switch {
	case a.began <= r.after:
		return
	case result == Answered:
		r.answered++
	case result == TimedOut:
		r.timeouts.add(a, latency)
	default:
		r.admitted--
	}

	switch {
	case r.answered > 0 && 4*r.answered >= r.admitted:
		c.steer(now, opts)
	// A healthy round would be over well within twice its latency. Timeouts before
	// that are of callers whose deadlines are too short for the dependency anyway.
	case r.timeouts.n >= max(r.evidence, minTimeouts) && 4*r.timeouts.n >= r.admitted && now-r.began >= 2*c.recent:
		c.cut(inFlight, opts)
	default:
		return
	}
	*r = round{after: c.latest, began: now, evidence: maxTimeouts}
	if n := math.Log(falseAlarm) / math.Log(c.timeoutShare); n >= 0 && n < maxTimeouts {
		r.evidence = int(math.Ceil(n))
	}
}

// observe learns from a call of any round.
func (c *control) observe(a admission, result Result, latency time.Duration) {
	var timedOut float64
	switch result {
	case Answered:
		c.round.answers.add(a, latency)
	case TimedOut:
		timedOut = 1
	default:
		return
	}
	// Timeouts under a limit are those of an overload, not the usual ones.
	if c.limit == 0 || !c.round.refused {
		c.calls = min(c.calls+1, memory)
		c.timeoutShare += (timedOut - c.timeoutShare) / float64(c.calls)
	}
}

// cut makes room for the dependency to work off the calls that were given up.
func (c *control) cut(inFlight int, opts *AdaptiveOptions) {
	t := &c.round.timeouts
	c.timeoutLatency = time.Duration(t.latency / float64(t.n))
	c.set(float64(min(c.limitWithin(opts), inFlight))/4, opts)
}

// steer aims for a latency halfway from base to timeoutLatency. Behind a queue, latency
// is in proportion to the calls in flight. Scaling the concurrency that the answers
// met, not the limit, keeps the delay of the measurement from causing swings.
func (c *control) steer(now time.Duration, opts *AdaptiveOptions) {
	a := &c.round.answers
	latency := a.latency / float64(a.n)
	if c.recent == 0 {
		c.recent, c.base = time.Duration(latency), time.Duration(latency)
	}
	c.recent = time.Duration((a.latency + inertia*float64(c.recent)) / float64(a.n+inertia))
	c.base = min(c.base, c.recent)
	if c.limit == 0 {
		return
	}

	target := max(c.base+(c.timeoutLatency-c.base)/2, c.base+c.base/4)
	met := a.inFlight / float64(a.n)
	if c.recent <= c.base+(target-c.base)/4 {
		// With no sign of a queue the limit may be far too low, so reach further.
		target, met = max(target, c.timeoutLatency-c.timeoutLatency/8), met+1
	}
	fitting := met * max(float64(target)/max(latency, float64(c.recent)), 0.75)
	switch most := 2 * c.limit; {
	case c.recent <= target:
		c.relax(now, opts)
		if c.round.refused && c.limit > 0 {
			c.set(max(c.limit, min(fitting, most)), opts)
		}
	case c.limit > float64(opts.MinLimit):
		c.set(min(c.limit, fitting), opts)
	default:
		// No queue of ours is left, so the dependency itself may have become slower.
		c.base += (c.recent - c.base) / 8
	}
}

// relax lifts the limit in time, so that an old overload is forgotten.
func (c *control) relax(now time.Duration, opts *AdaptiveOptions) {
	if c.limit > 0 {
		c.set(c.limit*math.Exp2(float64(now-c.round.began)/float64(relaxation)), opts)
	}
	c.round.began = now
}

func (c *control) set(limit float64, opts *AdaptiveOptions) {
	c.limit = max(limit, float64(opts.MinLimit))
	if c.limit >= float64(opts.MaxLimit) {
		c.limit = 0
	}
}
