package balancer

import (
	"sync/atomic"
	"time"
)

const (
	// An endpoint's calls are counted over the last 30 seconds, as the status page's are.
	trafficSlots = 6
	trafficSlot  = 5 * time.Second
	// countBits are the low bits of a slot. The high ones say which span of time it counts.
	countBits = 32
)

// traffic counts recent calls with no lock. A slot is cleared when it is next used, so nothing has to tick.
type traffic [trafficSlots]atomic.Uint64

func (t *traffic) add(now time.Duration) {
	span := uint64(max(now, 0) / trafficSlot)
	slot := &t[span%trafficSlots]
	if old := slot.Load(); old>>countBits < span {
		slot.CompareAndSwap(old, span<<countBits)
	}
	slot.Add(1)
}

func (t *traffic) count(now time.Duration) (calls uint64) {
	span := uint64(max(now, 0) / trafficSlot)
	for i := range t {
		if v := t[i].Load(); v>>countBits+trafficSlots > span {
			calls += v & (1<<countBits - 1)
		}
	}
	return calls
}
