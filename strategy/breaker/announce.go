package breaker

import (
	"log/slog"
	"sync"

	"github.com/holdfast/holdfast/telemetry"
)

// Names of the breaker's events.
const (
	// OnCircuitOpened follows a change to Open or Isolated. It is Error.
	OnCircuitOpened = "OnCircuitOpened"
	// OnCircuitHalfOpened precedes the first probe after a break. It is Warning.
	OnCircuitHalfOpened = "OnCircuitHalfOpened"
	// OnCircuitClosed follows a change to Closed. It is Information.
	OnCircuitClosed = "OnCircuitClosed"
	// OnCircuitRejected is the event of each rejected call. It is Debug, since an
	// outage would otherwise flood the log.
	OnCircuitRejected = "OnCircuitRejected"
	// OnCircuitWouldReject takes its place in a dry run, for each call that would have been
	// rejected or made to wait. It is Debug too.
	OnCircuitWouldReject = "OnCircuitWouldReject"
)

// maxPendingChanges bounds the changes that wait for a slow hook or listener.
const maxPendingChanges = 1024

// deliver announces the call's changes to c. Other calls skip this, so that they never run its hooks or get their
// panics.
func (call *callInfo) deliver(c *Circuit) {
	if call.madeChange {
		call.madeChange = false
		c.pendingChanges.deliver()
	}
}

func (call *callInfo) rejected(r *refusal) {
	if !call.ctx.Listening() {
		return
	}
	name, class := OnCircuitRejected, telemetry.ClassRefusal
	if call.dryRun {
		name, class = OnCircuitWouldReject, telemetry.ClassWouldRefuse
	}
	key := call.shownKey()
	call.ctx.Report(telemetry.Event{
		Name: name, Class: class, Severity: telemetry.Debug, Attempt: call.ctx.Attempt(),
		Delay: r.Delay, Err: r.OpenError, Key: key, Reason: r.reason, Attrs: attrs(r.State, key),
	})
}

type announcement struct {
	StateChange
	hook     func(StateChange)
	reason   string
	dryRun   bool
	shownKey string
}

// changeQueue delivers changes in order and outside any lock. One goroutine at a time empties it while others only
// add, so a hook can call back into its breaker.
type changeQueue struct {
	mu         sync.Mutex
	queue      []announcement
	delivering bool
}

func (q *changeQueue) add(a announcement) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = append(q.queue, a)
}

func (q *changeQueue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.queue) >= maxPendingChanges
}

func (q *changeQueue) deliver() {
	q.mu.Lock()
	if q.delivering || len(q.queue) == 0 {
		q.mu.Unlock()
		return
	}
	q.delivering = true
	q.mu.Unlock()
	q.drain()
}

func (q *changeQueue) drain() {
	drained := false
	defer func() {
		if !drained { // A hook panicked, and the other changes must still be announced.
			q.drain()
		}
	}()
	for a, ok := q.next(); ok; a, ok = q.next() {
		a.announce()
	}
	drained = true
}

func (q *changeQueue) next() (a announcement, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queue) == 0 {
		q.queue, q.delivering = nil, false
		return a, false
	}
	a, q.queue = q.queue[0], q.queue[1:]
	return a, true
}

func (a *announcement) announce() {
	if a.Context.Listening() {
		a.Context.Report(a.event())
	}
	if a.hook != nil {
		a.hook(a.StateChange)
	}
}

func (a *announcement) event() telemetry.Event {
	e := telemetry.Event{
		Name: OnCircuitOpened, Class: telemetry.ClassChange, Severity: telemetry.Error, Attempt: a.Context.Attempt(),
		Delay: a.BreakDuration, Err: a.Err, Key: a.shownKey, Reason: a.reason, Attrs: attrs(a.To, a.shownKey),
	}
	if a.dryRun {
		e.Reason, e.Attrs = "in a dry run, "+e.Reason, append(e.Attrs, slog.Bool("circuit.dry_run", true))
	}
	switch a.To {
	case Closed:
		e.Name, e.Severity = OnCircuitClosed, telemetry.Information
	case HalfOpen:
		e.Name, e.Severity = OnCircuitHalfOpened, telemetry.Warning
	}
	return e
}

func attrs(state State, key string) []slog.Attr {
	if key == "" {
		return []slog.Attr{slog.String("circuit.state", state.String())}
	}
	return []slog.Attr{slog.String("circuit.state", state.String()), slog.String("circuit.key", key)}
}
