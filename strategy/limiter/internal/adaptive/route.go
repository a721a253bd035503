package adaptive

import "time"

const (
	// A route is silent while it owes missedAnswers prompt answers. Each that comes meanwhile pays
	// for credit of them, and the debt is at most mostOwed.
	missedAnswers = 15
	credit        = 10
	mostOwed      = 200
	// A silent route is losing once lossShare of its calls are lost, over at least leastLosses
	// losses and lossBaselines baselines. The span keeps the tail of one burst from counting.
	lossShare     = 0.7
	leastLosses   = 10
	lossBaselines = 2
	// Its calls have piled up at pileFactor times the usual number in flight, and pileMargin more, after
	// pileBaselines baselines. What is usual must rest on pileHistory prompt answers.
	pileFactor    = 12
	pileMargin    = 20
	pileBaselines = 4
	pileHistory   = 10
	// If surgeFactor times as many calls come as usual, surgePileFactor takes the place of pileFactor.
	surgeFactor     = 1.3
	surgePileFactor = 5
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
	lastPressed, lastAnswer float64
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

func (r *Route) answered(now, took float64) {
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
			h.add(now, took, s.ended)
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

func (r *Route) lost(now, began float64) {
	s := &r.silence
	if !s.calls.includes(began) {
		return // Prompt answers have passed this call, so no queue kept it.
	}
	s.losses.add(now)
	if lost := s.losses.count; lost >= leastLosses && now-s.losses.since >= lossBaselines*r.usual.baseline() {
		s.losing, s.losses, s.late = lost >= lossShare*(lost+s.late), stretch{}, 0
	}
}

// trouble returns why r needs a limit, or NotLimited.
func (r *Route) trouble(now float64) Cause {
	if !r.silent(now) {
		return NotLimited
	}
	s, h := &r.silence, &r.usual
	lasted, pile := now-s.calls.since, float64(pileFactor)
	if s.calls.count > surgeFactor*h.rate(h.ended)*lasted+pileMargin {
		pile = surgePileFactor
	}
	switch {
	case s.losing:
		return Losses
	case h.prompt >= pileHistory && lasted > pileBaselines*h.baseline() && float64(r.inFlight.len) > pile*r.throughput(now)*h.baseline()+pileMargin:
		return Pileup
	}
	return NotLimited
}

// throughput returns the best rate of answers that r is known to manage.
func (r *Route) throughput(now float64) float64 {
	s, h := &r.silence, &r.usual
	return max(h.rate(h.answers), s.cost.answers()/max(now-s.calls.since, h.baseline()))
}
