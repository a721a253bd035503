package simulate

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// World is a server, its callers, and what goes wrong. Times count from its start.
type World struct {
	// Name labels the world in reports.
	Name string
	// Seed fixes the arrivals, the latencies, which calls fail, and the client's jitter.
	Seed uint64
	// Duration is how long requests arrive. The run goes on until they have ended.
	Duration time.Duration
	// MeasureFrom leaves the time before it out of a [Result]'s figures. It does not go with Items.
	MeasureFrom time.Duration
	// AttemptTimeout limits each attempt of the bare call, and is offered to the client in its
	// [Setup]. With 0 the bare call has 10 seconds, as the standard stack does.
	AttemptTimeout time.Duration

	Server  Server
	Callers []Callers
	Faults  []Fault
	// Endpoints, if there are any, each have a Server of their own. A client finds them in
	// [Setup.Pool]. A call that no balancer has placed goes to the first tier, at random by weight.
	Endpoints []balancer.Endpoint

	// Clients is the number of copies of the client, each with its own state, as in a
	// fleet of processes. They share the requests. 0 means 1.
	Clients int
	// Layers is the number of copies that each request passes through, one inside the
	// other, as in a chain of services. 0 means 1.
	Layers int
}

// Server is the dependency.
type Server struct {
	// Latency is how long a call takes when it does not have to wait.
	Latency Latency
	// Workers is the number of calls that it works on at once. The others wait, first
	// come, first served. 0 is no limit.
	Workers int
	// SharedCores makes the workers cores that all calls share, so that none waits and all
	// slow down.
	SharedCores bool
	// Thrash is how much slower shared cores get for each further multiple of them in
	// flight: 0.05 is 5%.
	Thrash float64
	// MaxInFlight, unless 0, refuses a call at once with [ErrOverloaded] when the server
	// has this many, running or waiting.
	MaxInFlight int
	// RefusalCost is the work of such a refusal, as a share of the call's.
	RefusalCost float64
	// IgnoresContext makes a call return only when its work is done, as a handler does
	// behind a server's middleware. If its caller has left by then, it is not served.
	IgnoresContext bool
	// Quota, unless zero, meters the calls.
	Quota Quota
}

// Capacity returns the calls that s can do in a second, or +Inf if it has no limit.
func (s Server) Capacity() float64 {
	if s.Workers == 0 {
		return math.Inf(1)
	}
	l := s.Latency
	return float64(s.Workers) / (l.Mean.Seconds() * (1 + l.SlowShare*(l.SlowFactor-1)))
}

// Latency is a distribution of call times.
type Latency struct {
	// Mean is the average time of the calls that are not slow.
	Mean time.Duration
	// Shape is how calls differ from Mean, and Spread is its parameter.
	Shape  Shape
	Spread float64
	// SlowShare of the calls take SlowFactor times as long.
	SlowShare, SlowFactor float64
}

// Shape is the form of a [Latency].
type Shape string

// The shapes. The zero Shape is Constant.
const (
	Constant    Shape = ""            // Every call takes Mean.
	Uniform     Shape = "uniform"     // Calls are up to Spread times Mean quicker or slower.
	Exponential Shape = "exponential" // Spread is not used.
	LogNormal   Shape = "lognormal"   // Spread is the standard deviation of the logarithm.
)

// Callers is a group of callers that behave alike. Set Rate, or Workers and Items.
type Callers struct {
	// Name picks the group in a [Filter].
	Name string

	// Rate is the requests in a second, whatever becomes of earlier ones. They arrive
	// at random, unless Even spaces them evenly.
	Rate float64
	Even bool
	// Burst is the number of requests that arrive together. 0 means 1.
	Burst int

	// Workers take Items requests, each worker one at a time, as in a batch job. An item
	// that none has begun within ten times the world's Duration is not served.
	Workers, Items int

	// Deadline, unless 0, is the time that a request's context allows.
	Deadline time.Duration
	// CancelAfter, unless 0, cancels a request after this long, with no deadline to
	// warn of it, as when the client of an HTTP handler hangs up.
	CancelAfter time.Duration

	// Priority is the level in a request's context, and Tenant what [Tenant] finds there.
	Priority priority.Level
	Tenant   string
}

// Fault is something that goes wrong for a while.
type Fault struct {
	Kind FaultKind
	// It begins At, and lasts For. With a For of 0 it never ends.
	At, For time.Duration
	// Share is the part of the calls that Fail, Refuse, Hang or Slow hits. 0 means all.
	Share float64
	// Route makes Share pick requests rather than calls, so that a retry fares no
	// better, as with a dead shard. Each fault picks its own.
	Route bool
	// Factor is the multiple of Slow, Surge and Resize.
	Factor float64
	// Callers, unless empty, confines a Surge to the groups of that name.
	Callers string
	// Endpoint, unless empty, confines any other kind to the world's endpoint of that name.
	Endpoint string
}

// FaultKind says what a [Fault] does.
type FaultKind string

// The kinds of fault. The first five concern the calls that begin while they last.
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
)

// never is later than any time in a world.
const never = time.Duration(math.MaxInt64)

func (f Fault) end() time.Duration {
	if f.For == 0 {
		return never
	}
	return f.At + f.For
}

func (f Fault) lasts(at time.Duration) bool { return f.At <= at && at < f.end() }

// factor multiplies the Factors of the faults of one kind that affect the named callers at that time.
func (w *World) factor(kind FaultKind, at time.Duration, callers string) float64 {
	product := 1.0
	for _, f := range w.Faults {
		if f.Kind == kind && f.lasts(at) && (f.Callers == "" || f.Callers == callers) {
			product *= f.Factor
		}
	}
	return product
}

// nextChange returns the first time after at when a fault begins or ends, or never.
func (w *World) nextChange(at time.Duration) time.Duration {
	next := never
	for _, f := range w.Faults {
		for _, edge := range [...]time.Duration{f.At, f.end()} {
			if edge > at {
				next = min(next, edge)
			}
		}
	}
	return next
}

// Scaled returns w for a service that gets rate requests a second and answers in
// latency. Every time in w is stretched as its latency is. The workers, items,
// bursts and clients change in proportion, so the load stays the same share of capacity.
// To keep it so, the rate is rounded to suit a whole number of workers.
func (w World) Scaled(rate float64, latency time.Duration) World {
	stretch := float64(latency) / float64(w.Server.Latency.Mean)
	size := rate / w.Rate() * stretch
	if workers := float64(w.Server.Workers); workers > 0 && size > 0 {
		size = max(math.Round(workers*size), 1) / workers
	}
	scale := func(times ...*time.Duration) {
		for _, d := range times {
			*d = time.Duration(float64(*d) * stretch)
		}
	}
	resize := func(counts ...*int) {
		for _, n := range counts {
			exact := float64(*n) * size
			*n = 0
			if exact > 0 { // An invalid rate leaves 0, which Validate then refuses.
				*n = int(min(max(math.Round(exact), 1), math.MaxInt32))
			}
		}
	}
	w = w.clone()
	w.Server.Latency.Mean = latency
	scale(&w.Duration, &w.MeasureFrom, &w.AttemptTimeout, &w.Server.Quota.Period)
	resize(&w.Server.Workers, &w.Server.MaxInFlight, &w.Clients, &w.Server.Quota.Requests, &w.Server.Quota.Tokens)
	for i := range w.Callers {
		c := &w.Callers[i]
		c.Rate *= size / stretch
		scale(&c.Deadline, &c.CancelAfter)
		resize(&c.Workers, &c.Items, &c.Burst)
	}
	for i := range w.Faults {
		scale(&w.Faults[i].At, &w.Faults[i].For)
	}
	return w
}

func (w World) clone() World {
	w.Callers, w.Faults, w.Endpoints = slices.Clone(w.Callers), slices.Clone(w.Faults), slices.Clone(w.Endpoints)
	return w
}

// Rate returns the requests in a second when there is no fault. Workers count as if
// every call took the mean latency.
func (w World) Rate() (rate float64) {
	for _, c := range w.Callers {
		rate += c.Rate + float64(c.Workers)/w.Server.Latency.Mean.Seconds()
	}
	return rate
}

// String gives the settings that are not zero, by the names of their fields.
func (w World) String() string { return settings(reflect.ValueOf(w)) }

func settings(v reflect.Value) string {
	var parts []string
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !value.IsZero() {
				parts = append(parts, field.Name+": "+settings(value))
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, settings(item))
		}
	case reflect.String:
		return strconv.Quote(v.String())
	case reflect.Float64:
		return strconv.FormatFloat(v.Float(), 'g', 4, 64)
	default:
		return fmt.Sprint(v)
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
