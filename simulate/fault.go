package simulate

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/holdfast/holdfast/outcome"
)

// Fault is something that goes wrong for a while.
type Fault struct {
	Kind FaultKind
	// It begins At, and lasts For. With a For of 0 it never ends.
	At, For time.Duration
	// Share is the part of the calls that Fail, Refuse, Hang or Slow hits. 0 means all.
	Share float64
	// Sticky makes Share pick requests rather than calls, so that a retry fares no
	// better, as with a dead shard. Each fault picks its own.
	Sticky bool
	// Factor is the multiple of Slow, Surge and Resize.
	Factor float64
	// Route, unless empty, confines the fault to the world's route of that name. For a Freeze or a
	// Resize, that route must not share the server.
	Route string
	// Callers, unless empty, confines a Surge to the groups of that name.
	Callers string
	// Endpoint, unless empty, confines any other kind to the world's endpoint of that name.
	Endpoint string
}

// FaultKind says what a [Fault] does.
type FaultKind string

// The kinds of fault. The first five concern the calls that begin while they last. A call that
// fails with no work still takes a tenth of its mean latency.
const (
	Fail       FaultKind = "fail"         // A call does its work, then returns [ErrFailed].
	FailAtOnce FaultKind = "fail at once" // A call returns [ErrFailed] with no work.
	Refuse     FaultKind = "refuse"       // A call returns [ErrOverloaded] with no work.
	Hang       FaultKind = "hang"         // A call never answers, and takes no worker.
	Slow       FaultKind = "slow"         // A call takes Factor times as long.
	Freeze     FaultKind = "freeze"       // The server does no work, and catches up later.
	Surge      FaultKind = "surge"        // Every Rate is Factor times as high.
	Resize     FaultKind = "resize"       // The server has Factor times its Workers.
)

// The errors of a simulated call. A call whose context ends returns that context's error.
var (
	// ErrFailed is an ordinary failure.
	ErrFailed = errors.New("simulated failure")
	// ErrOverloaded is of [outcome.KindOverloaded], as a 503 is.
	ErrOverloaded = outcome.Mark(errors.New("simulated overload"), outcome.KindOverloaded)
	// ErrOverQuota is the refusal of a [Quota], as a 429 is. It matches ErrOverloaded.
	ErrOverQuota = fmt.Errorf("%w: over quota", ErrOverloaded)
)

// never is later than any time in a world.
const never = time.Duration(math.MaxInt64)

// span is a time that begins at, and has no end if its length is 0.
type span struct{ at, length time.Duration }

func (s span) end() time.Duration {
	if s.length == 0 {
		return never
	}
	return s.at + s.length
}

func (s span) has(at time.Duration) bool { return s.at <= at && at < s.end() }

func (f Fault) span() span { return span{f.At, f.For} }

// concerns reports whether f reaches the calls of a route at an endpoint.
func (f Fault) concerns(endpoint, route string) bool {
	return (f.Endpoint == "" || f.Endpoint == endpoint) && f.onRoute(route)
}

func (f Fault) onRoute(route string) bool { return f.Route == "" || f.Route == route }

// timeline is the faults that concern one server, or one group of callers.
type timeline []Fault

func (w *World) timeline(keep func(Fault) bool) timeline {
	return slices.DeleteFunc(slices.Clone(w.Faults), func(f Fault) bool { return !keep(f) })
}

// surges returns the faults that change the rate of c.
func (w *World) surges(c Callers) timeline {
	return w.timeline(func(f Fault) bool {
		return f.Kind == Surge && f.onRoute(c.Route) && (f.Callers == "" || f.Callers == c.Name)
	})
}

// factor multiplies the Factors of the faults of one kind at that time. That of a Freeze is 0.
func (t timeline) factor(kind FaultKind, at time.Duration) float64 {
	product := 1.0
	for i := range t {
		if f := &t[i]; f.Kind == kind && f.span().has(at) {
			product *= f.Factor
		}
	}
	return product
}

// nextChange returns the first time after at when a fault begins or ends, or never.
func (t timeline) nextChange(at time.Duration) time.Duration {
	next := never
	for i := range t {
		for _, edge := range [...]time.Duration{t[i].At, t[i].span().end()} {
			if edge > at {
				next = min(next, edge)
			}
		}
	}
	return next
}
