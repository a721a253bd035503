package bucket

import (
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// observed is what a dependency has said of one key's quota. The zero value delays no call.
//
// A key that is dropped from the table keeps its debt and its pause, but not what is left of a
// window.
type observed struct {
	// Until the reading windowEnd, calls start only while windowLeft is above 0.
	windowEnd  time.Duration
	windowLeft float64
	// A report may leave out the estimates of calls in flight, so their refunds must not lift the
	// tokens above it. Steady says that there has been a report, and refundRoom is how far they may.
	steady     bool
	refundRoom float64
}

// observe brings b in line with a report; see [Set.Observe].
func (b *bucket) observe(remaining int, usable float64, reset time.Duration) {
	o := &b.observed
	if reset <= 0 {
		usable -= b.earmarked
		b.tokens = min(b.tokens, usable)
		o.steady, o.refundRoom = true, usable-b.tokens+b.earmarked
	} else { // The latest report counts, since a server that gives estimates back has more than it had.
		o.windowEnd, o.windowLeft = b.at+min(reset, check.MaxDuration), float64(remaining)-b.earmarked
	}
}

// spend notes a charge. One below 0 undoes an earlier one.
func (o *observed) spend(tokens float64) {
	o.windowLeft -= tokens
	o.refundRoom = max(o.refundRoom+tokens, 0)
}

// settle returns the part of a refund that may be given. A refund below 0 is a charge.
func (o *observed) settle(refund float64) float64 {
	o.windowLeft += refund
	if o.steady && refund > 0 {
		refund = min(refund, o.refundRoom)
		o.refundRoom -= refund
	}
	return refund
}

// until returns the time before the window allows a call. While anything is left, a call of any
// cost may start, since the report may be out of date and only an answer can correct it.
func (o *observed) until(now time.Duration) time.Duration {
	if now >= o.windowEnd || o.windowLeft > 0 {
		return 0
	}
	return o.windowEnd - now
}
