package adaptive

import "time"

const (
	// A route is silent while it owes missedAnswers prompt answers. Each that comes meanwhile pays
	// for credit of them, and the debt is at most mostOwed.
	missedAnswers = 12
	credit        = 6
	mostOwed      = 200
	// A silent route is losing once lossShare of its calls are lost, over at least leastLosses
	// losses and lossBaselines baselines. The span keeps the tail of one burst from counting.
	lossShare     = 0.7
	leastLosses   = 6
	lossBaselines = 2
	// Its calls have piled up at pileFactor times the usual number in flight, and pileMargin more, after
	// pileBaselines baselines. What is usual must rest on pileHistory prompt answers.
	pileFactor    = 8
	pileMargin    = 10
	pileBaselines = 2
	pileHistory   = 10
	// A pile shows a queue if surgeFactor times as many calls come as usual, or if answers still come at
	// flowShare times their usual rate. Otherwise calls may only have become slower.
	surgeFactor = 1.3
	flowShare   = 0.15
)

// Cause says why a route is limited.
type Cause int

// The causes. With each, the route's prompt answers had stopped.
const (
	NotLimited Cause = iota
	Losses           // Its calls were refused or timed out, or their callers left.
	Pileup           // Far more of its calls were in flight than usual.
)

// Route is what the law knows of the calls of one kind. The zero Route has had none.
type Route struct {
	cause    Cause
	usual    history
	silence  silence
	callers  callers
	inFlight callList // without the calls that no longer count

	// lastPressed is when the route last wanted far more than the limit gave it.
	lastPressed, lastAnswer, lastCall float64
	// restsUntil is when it may be limited again, after a limit that did not help.
	restsUntil float64
}

// Cause returns why r is limited, or [NotLimited].
func (r *Route) Cause() Cause { return r.cause }

// Baseline returns how long r's calls usually take.
func (r *Route) Baseline() time.Duration { return duration(r.usual.baseline()) }

// Idle reports whether r can be forgotten with no effect on a limit or a call.
func (r *Route) Idle() bool { return !r.limited() && r.inFlight.len == 0 && r.callers.waiting == 0 }

// Suspect reports whether the law needs to know at once when a caller of r leaves.
func (r *Route) Suspect(at time.Duration) bool { return r.limited() || r.silent(at.Seconds()) }

func (r *Route) limited() bool { return r.cause != NotLimited }

// silence is what has happened to a route since it last owed no prompt answer.
type silence struct {
	calls   stretch
	cost    cost    // of those calls, but for the ones that began under a limit
	ended   sums    // joins the history only if the debt is paid before the route is silent
	carried float64 // the debt at the latest prompt answer
	unpaid  stretch // the calls since that answer

	losses stretch
	late   float64 // the answers since the first of losses
	losing bool

	piledUnanswered bool // Calls have piled up while hardly any was answered.
	harmlessPile    bool // A limit has shown that the pile is no queue.
}

// flow returns the rate of answers during s.
func (s *silence) flow(now float64) float64 {
	return s.cost.answers() / max(now-s.calls.since, instant)
}

// stretch counts events from the first of them.
type stretch struct{ count, since float64 }

func (s *stretch) add(now float64) {
	if s.count == 0 {
		s.since = now
	}
	s.count++
}

func (s *stretch) includes(at float64) bool { return s.count > 0 && at >= s.since }

// owed returns the prompt answers that were due and did not come. They must be due by the clock, since
// slow calls may have been added, and by the count of calls, since fewer may be coming.
func (r *Route) owed(now float64) float64 {
	s, h := &r.silence, &r.usual
	byClock, byCount := h.rate(h.prompt)*(now-s.unpaid.since), s.unpaid.count*h.prompt/max(h.ended, 1)
	return s.carried + min(byClock, byCount)
}

func (r *Route) silent(now float64) bool { return r.owed(now) >= missedAnswers }

func (r *Route) answered(now, took float64, crowd int) {
	s, h := &r.silence, &r.usual
	prompt, owed := h.isPrompt(took), r.owed(now)
	learning := !r.limited() && owed < missedAnswers
	if learning {
		h.track(now, took)
	}
	switch {
	case prompt && owed >= missedAnswers:
		s.carried, s.unpaid, s.ended = min(owed, mostOwed)-credit, stretch{}, sums{}
	case prompt:
		if learning {
			h.add(now, took, crowd, s.ended)
		}
		*s = silence{}
	case !learning && !r.limited() && now-s.calls.since > memory: // The route has become slower for good.
		*h, *s = history{}, silence{}
	default:
		s.ended.addAnswer(took)
		if s.losses.count > 0 {
			s.late++
		}
	}
}

func (r *Route) lost(now float64) {
	s := &r.silence
	s.losses.add(now)
	lost, span := s.losses.count, now-s.losses.since
	if lost >= leastLosses && span >= lossBaselines*r.usual.baseline() {
		s.losing = lost >= lossShare*(lost+s.late)
		s.losses, s.late = stretch{}, 0
	}
}

// diagnose returns why r needs a limit, or NotLimited.
func (r *Route) diagnose(now float64) Cause {
	if now < r.restsUntil || !r.silent(now) {
		return NotLimited
	}
	s, h := &r.silence, &r.usual
	lasted := now - s.calls.since
	switch {
	case s.losing && h.ended-h.answers <= lossShare*h.ended: // Losses that are usual say nothing of a queue.
		return Losses
	case s.harmlessPile || h.prompt < pileHistory || lasted <= pileBaselines*h.baseline():
		return NotLimited
	case float64(r.inFlight.len) <= pileFactor*r.concurrency(now)+pileMargin:
		return NotLimited
	case s.calls.count > surgeFactor*h.rate(h.ended)*lasted+pileMargin:
		return Pileup
	case !s.piledUnanswered && s.flow(now) >= flowShare*h.rate(h.answers):
		return Pileup
	}
	s.piledUnanswered = true // Slower calls will be answered later on, and would then look like a queue.
	return NotLimited
}

// concurrency returns how many calls r needs in flight: for its throughput, or for its bursts.
func (r *Route) concurrency(now float64) float64 {
	return max(r.throughput(now)*r.usual.baseline(), r.usual.crowds/max(r.usual.prompt, 1)-1)
}

// throughput returns the best rate of answers that r is known to manage.
func (r *Route) throughput(now float64) float64 {
	return max(r.usual.rate(r.usual.answers), r.silence.flow(now))
}
