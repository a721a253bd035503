package balancer

import (
	"sync/atomic"
	"time"
)

const (
	// Recent calls are those of the last 30 seconds, as on the status page.
	recentSlots = 6
	slotLength  = 5 * time.Second
	// countBits are the low bits of a slot. The high ones say which span of time it counts.
	countBits = 32
)

// tally counts what has ended at one endpoint, with no lock. It is an object of its own, so that a listener
// that remembers it as a gauge's owner keeps no pool alive.
type tally struct {
	calls, failures atomic.Int64
	// recent is for snapshots. A slot is cleared when it is next used, so nothing has to tick.
	recent [recentSlots]atomic.Uint64
}

func (t *tally) addCall(now time.Duration) {
	t.calls.Add(1)
	span := uint64(max(now, 0) / slotLength)
	slot := &t.recent[span%recentSlots]
	if old := slot.Load(); old>>countBits < span {
		slot.CompareAndSwap(old, span<<countBits)
	}
	slot.Add(1)
}

func (t *tally) recentCalls(now time.Duration) (calls uint64) {
	span := uint64(max(now, 0) / slotLength)
	for i := range t.recent {
		if v := t.recent[i].Load(); v>>countBits+recentSlots > span {
			calls += v & (1<<countBits - 1)
		}
	}
	return calls
}
