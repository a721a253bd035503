package pipeline

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// Account is what the operation and the layers of an execution have told each other so far. Read
// it with [Context.Account].
type Account struct {
	// Route is that of the call; see [Route].
	Route string
	// Repeat is the strictest limit in force; see [LimitRepeats].
	Repeat Repeat
	// Reason says in plain words why [Context.MayRetry] is false. It is empty if that is true.
	Reason string
	// Endpoint, unless empty, is the only one that a balancer may choose.
	Endpoint string
	// Polls counts the calls of [Context.NextPoll].
	Polls int
	// Pause is the time that must pass before a hedge starts; see [Context.Postpone].
	Pause time.Duration
	// Hint, unless negative, replaces the retry-after hint of the latest attempt; see [Context.ReplaceHint].
	Hint time.Duration
}

// Account returns the execution's account as it is now.
func (c Context) Account() Account {
	read := Account{Route: Route(c), Hint: -1}
	if a := c.existingAccount(); a != nil {
		a.read(&read, c.Clock().Now())
	}
	switch {
	case read.Reason != "":
	case c.retriesAreOff():
		read.Reason = "an operator has turned the retries off"
	case isClosed(c.Draining()):
		read.Reason = outcome.ErrDrained.Error()
	}
	return read
}

// NextPoll says that the next call is a new question to the dependency, and no repeat of a failed
// one. It lifts [RepeatNextPoll], and a balancer forgets the endpoints that it has tried. A strategy
// that polls calls it before it asks [Context.Repeatable].
func (c Context) NextPoll() {
	c.account().change(func(a *account) {
		a.polls++
		a.clear(RepeatNextPoll)
	})
}

// Postpone lets no hedge of this execution start for d, or until resume is called.
func (c Context) Postpone(d time.Duration) (resume func()) {
	a, now := c.account(), c.Clock().Now()
	end := new(now.Add(d))
	a.change(func(a *account) {
		a.pauses = append(slices.DeleteFunc(a.pauses, func(t *time.Time) bool { return !t.After(now) }), end)
	})
	return func() {
		a.change(func(a *account) { a.pauses = slices.DeleteFunc(a.pauses, func(t *time.Time) bool { return t == end }) })
	}
}

// ReplaceHint has a retry wait for d in place of the retry-after hint of the latest attempt. A
// balancer calls it when another endpoint is free sooner, and with a negative d as it chooses again.
func (c Context) ReplaceHint(d time.Duration) {
	c.account().change(func(a *account) { a.hint, a.hinted = d, d >= 0 })
}

// Resume says that this execution continues another. There the given attempt returned a result
// that lived on, such as a download, and that has now broken with err. The first retry inside c takes
// that for its own failed attempt, so its count, delays and budget decide whether another follows.
func (c Context) Resume(attempt int, err error) {
	c.account().change(func(a *account) { a.brokenAttempt, a.broke = attempt, err })
}

// TakeResumed returns what [Context.Resume] was given, once. Otherwise the error is nil.
func (c Context) TakeResumed() (attempt int, err error) {
	if a := c.existingAccount(); a != nil {
		a.change(func(a *account) { attempt, err, a.broke = a.brokenAttempt, a.broke, nil })
	}
	return attempt, err
}

// account is the state behind an [Account]. Most executions make none.
type account struct {
	frame *frame // that of the operation

	mu       sync.Mutex
	limits   *repeatLimits // nil until the first limit
	polls    int
	pauses   []*time.Time
	hint     time.Duration
	hinted   bool
	declined int // the calls of the operation that returned a rejection

	brokenAttempt int
	broke         error // nil unless a retry has yet to take it
}

// account returns that of c's operation. Outside an execution it is one that nobody reads.
func (c Context) account() *account {
	if c.frame == nil {
		return new(account)
	}
	f := c.frame.operationFrame()
	log := f.openLog()
	if log.account.Load() == nil {
		log.account.CompareAndSwap(nil, &account{frame: f})
	}
	return log.account.Load()
}

// existingAccount returns nil if nothing has been told yet.
func (c Context) existingAccount() *account {
	if c.frame == nil {
		return nil
	}
	if log := c.frame.operationFrame().reached.Load(); log != nil {
		return log.account.Load()
	}
	return nil
}

func (a *account) change(f func(*account)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f(a)
}

func (a *account) read(to *Account, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	to.Polls, to.Repeat = a.polls, a.limits.strictest()
	if to.Repeat > RepeatSameEndpoint {
		to.Reason = a.limits.each[to.Repeat].reason
	}
	if a.limits.has(RepeatSameEndpoint) {
		to.Endpoint = a.limits.endpoint
	}
	for _, end := range a.pauses {
		to.Pause = max(to.Pause, end.Sub(now))
	}
	if a.hinted {
		to.Hint = a.hint
	}
}
