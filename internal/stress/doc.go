// Package stress is a property test of all the strategies together. It has
// no code but its tests.
//
// From each seed the test builds a random stack and drives it concurrently, in
// virtual time, with random errors, latencies, panics, cancellations and reloads.
// It checks the rules that every strategy keeps, and that the run met every
// strategy and every ending. A second test nests executions three deep around one
// write, which must run at most once. `make stress` runs a million executions.
//
// A failure prints its seed and its stack. To replay it:
//
//	go test -race ./internal/stress -count 100 -executions 1 -seed SEED
//
// A seed fixes the stack and what each caller does, but not the order of
// goroutines that wake at one instant, so a replay can take several runs.
package stress
