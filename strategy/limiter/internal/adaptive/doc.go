// Package adaptive is the control law of the adaptive limit: which routes are limited, to how many
// calls, and which waiting call goes next.
//
// It has no clock and no lock. Its caller passes in the time, as the reading of a stopwatch, and
// guards a [Law] together with its routes and calls. Inside the package a time is in seconds.
//
// # Rules
//
// A call's latency ends when its response begins. It is lost if the dependency refuses it, as with 429 or 503,
// or if it outlasts the baseline and then times out or its caller leaves. So is one that fails late. The rules
// may change; bench/scenarios tests their results.
//
//  1. Each route has a baseline, the mean latency of its answers. An answer is prompt within twice the median,
//     which moves too slowly to follow a growing queue.
//  2. A queue slows every call, and a change of mix does not. So a route is in trouble only when it is silent:
//     it owes 12 prompt answers, both by the clock and by the count of calls. Each that comes pays for six.
//     After a minute of silence with no limit, it learns a new baseline.
//  3. A limit is earned. A silent route is limited when 70% of its calls are lost, unless that is usual for it.
//     It is also limited when eight times the usual number are in flight, if that shows a queue: more calls
//     come than usual, or answers still come.
//  4. Only those routes are limited. They share one limit and one queue, and the others pass by. The limit
//     starts at 1.5 times what the best rate of answers needs. A route goes free once it has had answers for
//     ten latencies, and 2 s, without pressing on the limit.
//  5. The limit never rests. A few calls measure each limit's slowdown: the time spent on all of them, over the
//     baselines of those answered. The floor is the slowdown with no queue, at first 1. The limit rises until
//     the slowdown is 1.65 times the floor, beyond doubt. It is then cut to a little less than the dependency
//     can take, which measures the floor again.
//  6. Only a queue justifies a limit. If the slowdown does not follow a big step, or the first limit does not
//     help, calls have become slower: the floor is raised, and the limit at least doubles. The limit ends if
//     answers dry up and no call is lost. If most calls are lost under it for 30 s, it is given up for a
//     minute.
//  7. While nothing is answered, only probes go through, beside MinLimit calls. The first answer restores the
//     limit. If that limit may have caused the stall it is cut, and then rises only slowly while calls take
//     over half the time after which they were lost. An answer also shows that much older calls are in no
//     queue, so they stop counting.
//  8. Calls wait in turn, by priority, and by tenant or route. One with too little time left for its answer is
//     passed over, and gets only room that is spare. Time left is known from a deadline, from MaxLatency or
//     Patience, or from when other callers have left.
//  9. In a deep overload the newest go first. It is deep when, with no limit, calls would wait twice as long as
//     their callers do. Once most leave unserved, the queue keeps only enough to fill the limit, and refuses
//     the oldest.
package adaptive

import "time"

const (
	// instant stands for a time of 0 in a divisor.
	instant = 1e-9
	// ages is the longest time that is converted to a Duration, which could overflow.
	ages = 1e9
)

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, ages) * float64(time.Second))
}
