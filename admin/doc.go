// Package admin serves a live status page for pipelines, and the same as JSON.
//
// [NewHandler] returns a handler to mount under any path, with no [net/http.StripPrefix].
// Like that of net/http/pprof, it shows what it has to anyone who can reach it, so keep it on
// an internal port or behind your own authentication. It is read-only unless [Options.Controls]
// is set. A [History] adds charts and recent events.
//
// # Reading
//
// GET returns the page, or JSON if the Accept header prefers application/json. The JSON decodes
// into an [inspect.Snapshot], and adds ids, health, holds and history. Both take these parameters:
//
//	q                          text to find in a name, key, status, hold or route, in either case
//	pipeline, instance, layer  exact names, as they are shown
//	limit, offset              which states of each layer: 20 from 0, unless set
//
// A limit of "all" gives every state as JSON. The page shows at most 500 of a layer at a time,
// 30 pipelines in full, and 100 routes. It refreshes every 2 seconds, but not while the pointer is on a
// control, and says within 5 seconds that it is stale. Each request reads every key, which
// "go test ./admin -bench ." measures.
//
// A pipeline is failing only if its callers are. An open circuit fails them unless they are served in
// another way, and fails the dependency if no other key or endpoint is well. A stream counts as it begins.
//
// # Controls
//
// POST takes a URL-encoded form of at most 16 KiB, with these fields and no others:
//
//	action              an [inspect.Action], such as hold_open or release
//	pipeline, instance  as much as it takes to name one pipeline; an empty instance is a transport's main one
//	layer, key          as in an [inspect.Command]
//	id                  a pipeline's id in place of its names, or a state's in place of all four
//	for                 how long the hold lasts, such as 15m; without it, until it is released
//	note                who did it and why
//	seen                the target's "seen" in the JSON, or none; the command is refused if its hold has changed since
//	confirm             yes, to drain the only serving endpoint, or turn off the retries of a pipeline with none
//
// An id reveals nothing of what it names, and lasts as long as the handler. The answer is a line
// of text, or JSON with a "message" or an "error". Its status is 400 for a bad command, 403 for
// one that is unauthorized or from another origin, 404 for an unknown target, 405 without
// controls, and 409 for an ambiguous pipeline or a command that does not fit its target, or needs confirming.
package admin
