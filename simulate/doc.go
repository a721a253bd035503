// Package simulate puts a pipeline through failures in a test, in virtual time,
// and compares what it serves with a bare call.
//
//	world, err := simulate.Scenario("outage")
//	...
//	report := simulate.Run(t, world.Scaled(200, 30*time.Millisecond), simulate.FromFile("pipelines.yaml", "users"))
//	t.Log(report)
//
// A [World] is plain data: a server, its routes, their callers and faults over time. Write one,
// take a named one from [Scenario], or draw one from a seed with [Generate] or [GenerateMixed].
// [CheckNoHarm] runs many generated worlds, and [ReadTrace] brings in your own traffic.
//
// The real pipeline runs in [testing/synctest], with a goroutine for each request.
// It must do no real I/O, and its own work takes no time. The server finishes the
// work of callers who have left, as most real servers do.
//
// A minute of 1,000 requests a second takes about a second, and about ten times that under the
// race detector. A fallback's result counts as served. A request that is still running ten minutes
// after ten times the world's Duration is cancelled.
package simulate
