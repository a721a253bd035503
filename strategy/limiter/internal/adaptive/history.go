package adaptive

const (
	// An answer is prompt if it takes at most promptFactor times the route's median.
	promptFactor = 2
	// Until a route has had firstAnswers answers, each is prompt.
	firstAnswers = 5
	// The median needs driftTime seconds to change by a factor of e, so that it cannot follow a growing
	// queue. One answer moves it by at most mostDrift.
	driftTime = 20
	mostDrift = 0.05
	// A history covers about memory seconds, and at least keptAnswers answers.
	memory      = 60
	keptAnswers = 20
)

// sums add up calls that have ended, and the latencies of those that were answered.
type sums struct{ ended, answers, time, squares float64 }

func (s *sums) addAnswer(took float64) {
	s.answers, s.time, s.squares = s.answers+1, s.time+took, s.squares+took*took
}

// history is what is usual for a route.
type history struct {
	sums
	prompt      float64
	crowds      float64 // the sum of the calls in flight when each prompt one began
	span, until float64 // how long the sums cover, and up to when

	median, medianAt float64
}

// baseline is the mean latency with no unusual queue.
func (h *history) baseline() float64 { return h.time / max(h.answers, 1) }

func (h *history) variance() float64 {
	return max(h.squares/max(h.answers, 1)-h.baseline()*h.baseline(), 0)
}

// rate returns one of the counts of h for each second.
func (h *history) rate(count float64) float64 { return count / max(h.span, instant) }

func (h *history) isPrompt(took float64) bool {
	return h.answers < firstAnswers || took <= promptFactor*h.median
}

// track moves the median toward an answer's latency.
func (h *history) track(now, took float64) {
	step := 1 + min((now-h.medianAt)/driftTime, mostDrift)
	switch {
	case h.answers < firstAnswers:
		h.median = (h.time + took) / (h.answers + 1)
	case took > h.median:
		h.median *= step
	default:
		h.median /= step
	}
	h.medianAt = now
}

// add takes a prompt answer, and the calls that have ended since the last one.
func (h *history) add(now, took float64, crowd int, others sums) {
	if h.answers == 0 {
		h.until = now - took
	}
	h.sums = sums{h.ended + others.ended, h.answers + others.answers, h.time + others.time, h.squares + others.squares}
	h.addAnswer(took)
	h.prompt, h.crowds = h.prompt+1, h.crowds+float64(crowd)
	h.span, h.until = h.span+now-h.until, now
	if h.span > memory && h.answers > keptAnswers {
		h.fade(0.5)
	}
}

func (h *history) fade(by float64) {
	h.sums = sums{h.ended * by, h.answers * by, h.time * by, h.squares * by}
	h.prompt, h.crowds, h.span = h.prompt*by, h.crowds*by, h.span*by
}

// resume starts the history again from a guess: calls now take slowdown times as long as they did.
func (h *history) resume(now, slowdown float64) {
	h.fade(min(keptAnswers/h.answers, 1))
	h.time, h.squares, h.median, h.until = h.time*slowdown, h.squares*slowdown*slowdown, h.median*slowdown, now
}
