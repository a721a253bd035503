package breaker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/pipeline"
)

// Circuit is the state of a breaker. The zero Circuit is closed and ready to
// use. Breakers of any type can share one, if they have the same clock; each
// applies its own options to it, and those with the same SamplingDuration pool
// their counts, as do all that have SamplingCalls. It is safe for concurrent use.
type Circuit struct {
	// closed is current while the circuit is closed, and otherwise nil. It lets calls pass without the lock.
	closed atomic.Pointer[period]

	mu      sync.Mutex
	state   State
	current *period // nil until the first call, and after a manual change
	routes  routes
	// manual keeps the operator's hold. followHold copies it to state and heldClosed.
	manual     pipeline.Override
	heldClosed bool
	called     bool // at least one call has used it
	// announced is the latest state that was queued for the hooks.
	announced      State
	pendingChanges changeQueue
	// changed, unless nil, is closed to wake the waiting calls.
	changed chan struct{}
	waiting atomic.Int64
	// slowSuccess estimates the longest recent success. It is 0 while calls are quick.
	slowSuccess atomic.Int64
}

// period is the time between two changes of state. A call that outlasts its period is out of date, and is not
// counted.
type period struct {
	watch  clock.Stopwatch // since the period began
	reason string          // why it began

	tally // while Closed
	// doublings is how often ConsecutiveFailures has been doubled.
	doublings int

	// While Open or HalfOpen:
	outage        *outage
	breakDuration time.Duration // the length of the latest break
	openBefore    time.Duration // from when the circuit opened until this period
	failedProbes  int
	nextProbe     time.Duration // when a call may be a probe, on watch
	probes        int           // in flight
	probingSince  time.Duration // when there last was none, on watch
}

// A doubling is undone after doublingLasts, and there are at most maxDoublings.
const doublingLasts, maxDoublings = 30 * time.Second, 8

func (p *period) doublingsLeft() int {
	return max(p.doublings-int(p.watch.Elapsed()/doublingLasts), 0)
}

func (p *period) probeIsDue() bool { return p.watch.Elapsed() >= p.nextProbe }

// outlastFactor is how many times as long as any failure probes must last to be unlike them.
const outlastFactor = 4

// outlasted reports whether probes have been in flight for at least patience, and far longer than any
// call took to fail. That outage is over, and a slow answer must not keep every other call out.
func (p *period) outlasted(patience time.Duration) bool {
	if p.probes == 0 || patience == 0 {
		return false
	}
	lasted := p.watch.Elapsed() - p.probingSince
	return lasted >= patience && lasted/outlastFactor > p.outage.slowestFailure
}

// outage is the state kept from when a circuit opens until it closes.
type outage struct {
	reason string // why calls are refused
	// Probes are numbered from 1. A good one counts only if it began after the latest failed one.
	latestProbe, failedProbe, goodProbes int
	sinceProbe                           clock.Stopwatch // since the latest probe that was due
	dueProbe                             int             // the number of that probe
	// failureTook is how long the latest failed call took, if the breaker timed it.
	failureTook time.Duration
	// slowestFailure is the longest that one took. It is without end once a call was slow or ran out of time.
	slowestFailure time.Duration
	// doublings is saved from the closed period, for the next one to build on.
	doublings int
}

// failure describes a call that failed or was slow.
type failure struct {
	reason     string
	err        error
	took       time.Duration
	byDeadline bool // its caller's deadline ended it
	slow       bool
}

// State returns the circuit's state. An open circuit whose break is over stays
// Open until a call arrives to probe it.
func (c *Circuit) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// stateForNextCall reports an open circuit whose break is over as HalfOpen. The caller holds mu.
func (c *Circuit) stateForNextCall() State {
	if c.state == Open && c.current.probeIsDue() {
		return HalfOpen
	}
	return c.state
}

func (c *Circuit) wakeWaiting() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// nextChange returns a channel that wakeWaiting closes. The caller holds mu.
func (c *Circuit) nextChange() <-chan struct{} {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

// admission describes a call that the circuit let in.
type admission struct {
	period          *period
	probe           int    // the probe's number, from 1; 0 if the circuit was closed
	successesBefore uint64 // the period's successes when the call began
}

// refusal is why a call was not admitted.
type refusal struct {
	*OpenError
	reason      string
	openFor     time.Duration // since the circuit was last closed
	failureTook time.Duration
	changed     <-chan struct{}
}

// admit fills in a, or returns a refusal. Run call.deliver afterwards.
func (c *Circuit) admit(call *callInfo, a *admission) *refusal {
	if p := c.closed.Load(); p != nil && !c.routes.failing.Load() {
		a.period = p
		return nil
	}
	return c.admitWithLock(call, a)
}

func (c *Circuit) admitWithLock(call *callInfo, a *admission) *refusal {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.called = true
	if c.current == nil {
		c.beginByHand(call)
	}
	if c.state == HalfOpen && c.current.outlasted(call.patience) && !c.pendingChanges.full() {
		c.endOutage(call, "the probes have lasted far longer than calls took to fail")
	}
	p := c.current
	switch c.state {
	case Closed:
		refused := c.refuseRoute(call)
		if refused == nil {
			a.period = p
		}
		return refused
	case Isolated:
		return &refusal{OpenError: &OpenError{State: Isolated}, reason: heldOpen(c.manual.Hold())}
	}

	now, o := p.watch.Elapsed(), p.outage
	due := now >= p.nextProbe && !call.onlyIfClosed
	r := c.routes.find(call.ctx)
	early := r.mayFareBetter(call) || r != nil && r.hasRested(p.breakDuration) && !call.onlyIfClosed
	// While a hook is stuck the circuit stays open, so that changes cannot pile up.
	if !due && !early || c.pendingChanges.full() {
		return &refusal{&OpenError{State: c.state, Delay: max(p.nextProbe-now, 0)}, o.reason, p.openBefore + now, o.failureTook, c.nextChange()}
	}
	if r != nil {
		r.tried = clock.Start(call.ctx.Clock())
	}
	if c.state == Open {
		p, now = &period{
			outage: o, breakDuration: p.breakDuration, openBefore: p.openBefore + now, failedProbes: p.failedProbes, nextProbe: p.nextProbe - now,
			reason: "one call may pass as a probe, after a break of " + p.breakDuration.String(),
		}, 0
		c.enter(call, HalfOpen, p, nil)
	}
	o.latestProbe++
	if due {
		// If this probe hangs, admit another after one break.
		p.nextProbe = now + min(p.breakDuration, backoff.Forever-now)
		o.dueProbe, o.sinceProbe = o.latestProbe, clock.Start(call.ctx.Clock())
	}
	if p.probes == 0 {
		p.probingSince = now
	}
	p.probes++
	a.period, a.probe = p, o.latestProbe
	return nil
}

// endProbe follows every probe. After one that decided nothing, it lets the next call probe.
func (c *Circuit) endProbe(a admission) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a.period.probes--
	if a.period == c.current && a.period.outage.dueProbe == a.probe {
		a.period.nextProbe = 0
		c.wakeWaiting()
	}
}

// isCounting reports whether a failure in p can open c.
func (c *Circuit) isCounting(p *period) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return p == c.current && !c.heldClosed
}

// open starts a break, unless the state has changed since a was admitted.
func (c *Circuit) open(call *callInfo, a admission, breakDuration time.Duration, f failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := a.period
	if p != c.current {
		return
	}
	next := &period{outage: p.outage, breakDuration: breakDuration, nextProbe: breakDuration, failedProbes: a.failedProbes()}
	next.reason = fmt.Sprintf("%s, so it takes a break of %v", f.reason, breakDuration)
	if a.probe == 0 {
		next.outage = &outage{reason: "the circuit opened when " + f.reason, doublings: p.doublingsLeft()}
	} else {
		next.openBefore = p.openBefore + p.watch.Elapsed()
	}
	o := next.outage
	if a.probe < o.dueProbe {
		// This probe was overtaken by a newer one, so count the break from when that began.
		next.nextProbe -= o.sinceProbe.Elapsed()
	}
	o.failedProbe, o.goodProbes, o.failureTook = max(o.failedProbe, a.probe), 0, f.took
	o.slowestFailure = max(o.slowestFailure, f.took)
	if f.byDeadline || f.slow {
		o.slowestFailure = backoff.Forever
	}
	c.enter(call, Open, next, f.err)
}

// countGoodProbe closes the circuit once enough probes have succeeded. A probe also
// counts if an older one has failed and opened the circuit while it was in flight.
func (c *Circuit) countGoodProbe(call *callInfo, a admission, enough int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := a.period.outage
	if c.current == nil || c.current.outage != o || a.probe < o.failedProbe {
		return
	}
	o.goodProbes++
	if o.goodProbes >= enough {
		c.endOutage(call, fmt.Sprintf("enough probes succeeded (SuccessThreshold is %d)", max(enough, 1)))
	}
}

// endOutage closes a circuit that is open or half open. The caller holds mu.
func (c *Circuit) endOutage(call *callInfo, reason string) {
	c.enter(call, Closed, &period{reason: reason, doublings: min(c.current.outage.doublings+1, maxDoublings)}, nil)
}

// failedProbes returns the number of failed probes, assuming that this call failed.
func (a admission) failedProbes() int {
	if a.probe == 0 {
		return 0
	}
	return a.period.failedProbes + 1
}

func (c *Circuit) enter(call *callInfo, to State, p *period, err error) {
	// If a stuck hook has filled the queue, a manual change takes effect without an event.
	quiet := c.current == nil && c.pendingChanges.full()
	p.watch = clock.Start(call.ctx.Clock())
	c.state, c.current = to, p
	c.wakeWaiting()
	if to == Closed {
		c.closed.Store(p)
	} else {
		c.closed.Store(nil)
	}
	if to != c.announced && !quiet {
		change := StateChange{Context: call.ctx, Key: call.key, From: c.announced, To: to, Err: err}
		if to == Open {
			change.BreakDuration = p.breakDuration
		}
		c.announced, call.madeChange = to, true
		c.pendingChanges.add(announcement{change, call.hook, p.reason, call.dryRun, call.shownKey()})
	}
}

// idle reports whether c has no hold and would admit the next call, and so can be forgotten.
func (c *Circuit) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.manual.Hold() == nil && (c.state == Closed || c.state != Isolated && c.current.probeIsDue())
}
