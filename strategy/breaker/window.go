package breaker

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/options"
)

// maxSamplingCalls bounds a window of calls, and so the memory of a circuit.
const maxSamplingCalls = 10_000

// window says which calls the ratios are of. At most one field is set, and the zero window has no calls.
type window struct {
	calls    int
	duration time.Duration
}

// describe names the n calls that w has.
func (w window) describe(n int64) string {
	if w.calls > 0 {
		return "the last " + options.Plural(n, "call", "calls")
	}
	return fmt.Sprintf("%s in %v", options.Plural(n, "call", "calls"), w.duration)
}

// window returns the window that the breaker counts in.
func (o *Options[T]) window() window {
	switch {
	case !o.samples():
		return window{}
	case o.SamplingCalls > 0:
		return window{calls: o.SamplingCalls}
	}
	return window{duration: o.SamplingDuration}
}

// fewestCalls returns the number of calls that a ratio needs. A full window of calls is always enough.
func (o *Options[T]) fewestCalls() int {
	if o.SamplingCalls > 0 && (o.MinimumThroughput == 0 || o.MinimumThroughput > o.SamplingCalls) {
		return o.SamplingCalls
	}
	return o.MinimumThroughput
}

// latestCalls serves every window of calls on one circuit. It numbers the calls from 1 as they end, and keeps
// only the numbers of the bad ones, so a good call takes no lock. The tally's lock guards all but count.
type latestCalls struct {
	count        atomic.Int64
	failed, slow []int64 // in order
	longest      int64   // the longest window so far
	forgotten    int64   // the last call that has left that window
}

// addBad counts a call that failed, was slow, or both, in a window of n calls.
func (l *latestCalls) addBad(n int, failed, slow bool) {
	call := l.count.Add(1)
	l.longest = max(l.longest, int64(n))
	l.forgotten = max(l.forgotten, call-l.longest)
	l.failed, l.slow = after(l.failed, l.forgotten), after(l.slow, l.forgotten)
	if failed {
		l.failed = append(l.failed, call)
	}
	if slow {
		l.slow = append(l.slow, call)
	}
}

// sum adds up the last n calls, or as many as are known.
func (l *latestCalls) sum(n int) totals {
	last := l.count.Load()
	before := max(last-int64(n), l.forgotten)
	return totals{calls: last - before, failed: int64(len(after(l.failed, before))), slow: int64(len(after(l.slow, before)))}
}

// after returns the calls that are later than the given one.
func after(calls []int64, call int64) []int64 {
	i, _ := slices.BinarySearch(calls, call+1)
	return calls[i:]
}
