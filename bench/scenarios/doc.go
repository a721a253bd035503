// Package scenarios tests Holdfast's standard stack and its server middleware against their
// targets in the worlds of package simulate, and measures its peers in the same worlds.
//
// Whether a call fails depends on its request and its number within that request, or on the time,
// so every client meets the same faults. Nested clients each have the attempt timeout, so an outer
// one cuts short the retries inside it. The tests also repeat the scenarios at a tenth and ten
// times their sizes and times, and hold the generated worlds of seeds 0 to 99 to the scoreboard, with
// room for chance. With -short, most run only their usual case.
//
// failsafe-go's adaptive limiter starts at 20 calls in flight by default, so it is short even
// before the stall, which needs 80. Clients that start in an overload have no healthy latency to
// compare with, and take about 30 seconds to find their limits. With exponential service times, 8%
// of calls outlast a deadline of 200 ms even on an idle server.
package scenarios
