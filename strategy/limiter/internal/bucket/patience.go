package bucket

import (
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// patience does for callers who cancel what [answerTime] does for those with a deadline. It is the longest
// wait after which a call is still worth its tokens. There is none until queued calls keep being cancelled
// soon after they start, and again once the bucket has filled.
type patience struct {
	longest   time.Duration // 0 for none
	cancelled int           // the rounds in a row with a cancellation and no answer
	round     time.Duration // when the present round began
}

const (
	// So many rounds show that the queue is too long, and not that some callers have changed their minds.
	impatientRounds = 4
	// Each round with an answer adds this part to the longest wait.
	patienceGrowth = 128
)

// learn takes the outcome of a call that waited. A round ends with the first call that began in it, so
// that calls which are cancelled together count once.
func (p *patience) learn(call Call, kind outcome.Kind, now time.Duration) {
	if kind == outcome.KindAnswered {
		p.cancelled = 0
	}
	switch {
	case call.began < p.round:
	case kind == outcome.KindAnswered:
		p.round, p.longest = now, p.longest+p.longest/patienceGrowth
	case kind == outcome.KindCanceled && call.waited >= (now-call.began)/blameDivisor:
		p.round = now
		p.cancelled++
		if p.cancelled == impatientRounds {
			p.cancelled, p.longest = 0, call.waited/2
		}
	}
}

// outlastedBy reports whether the caller of a call that has waited so long would leave before its answer.
func (p *patience) outlastedBy(waited time.Duration) bool { return p.longest > 0 && waited > p.longest }
