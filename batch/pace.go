package batch

import (
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// probeInterval keeps a paused batch to four calls a second.
	probeInterval = 250 * time.Millisecond
	// maxProbeInterval is reached when probes cost items, as those that must not be repeated do.
	maxProbeInterval = 8 * time.Second
	// minGap is the least time between starts once the pipeline has rejected a call.
	minGap = time.Millisecond
	// A job waits from firstDelay to maxDelay for its next turn.
	firstDelay = 200 * time.Millisecond
	maxDelay   = 2 * time.Second
)

// probing paces the calls of a paused batch. It is zero while the batch is not paused.
type probing struct {
	count int
	lost  int // the probes whose items could not be tried again
	next  time.Time
}

func (p *probing) started(now time.Time) {
	p.count++
	p.next = now.Add(min(backoff.Exponential(probeInterval, p.lost), maxProbeInterval))
}

// throttle spaces the starts while the pipeline rejects calls, so that the batch does not spin through its items.
type throttle struct {
	gap      time.Duration
	next     time.Time
	admitted int       // counts the calls that were not rejected
	since    time.Time // from when rejections have had no excuse, or zero after an admitted call
}

func (t *throttle) started(now time.Time) { t.next = now.Add(t.gap) }

func (t *throttle) admit() {
	t.admitted++
	t.since = time.Time{}
	t.gap /= 2
	if t.gap < minGap {
		t.gap = 0
	}
}

// reject notes a rejection and its hint. Widen says that it is news, and not that of a job which alone is refused.
func (t *throttle) reject(now time.Time, hint time.Duration, widen bool) {
	if t.since.IsZero() {
		t.since = now.Add(hint) // A quota that is spent for an hour is no outage.
	}
	if widen {
		t.gap = min(max(2*t.gap, minGap), probeInterval)
		t.next = later(t.next, now.Add(t.gap))
	}
}
