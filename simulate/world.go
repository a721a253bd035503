package simulate

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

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
	// Inbound marks a world that is meant for a server's middleware, where a call stands for the
	// handler. It changes nothing in a run.
	Inbound bool

	Server Server
	// Routes, if there are any, are the kinds of call. Each group of Callers names the one it makes.
	Routes  []Route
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
	// Latency is how long a call takes when it does not have to wait, unless its [Route] has its own.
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
	// MaxInFlight, unless 0, refuses a call with [ErrOverloaded] when the server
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

// Capacity returns the calls of its own Latency that s can do in a second, or +Inf if it has no limit.
func (s Server) Capacity() float64 {
	if s.Workers == 0 {
		return math.Inf(1)
	}
	return float64(s.Workers) / s.Latency.average()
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

// average returns the mean of all calls, slow ones included, in seconds.
func (l Latency) average() float64 { return l.Mean.Seconds() * (1 + l.SlowShare*(l.SlowFactor-1)) }

// Shape is the form of a [Latency].
type Shape string

// The shapes. The zero Shape is Constant.
const (
	Constant    Shape = ""            // Every call takes Mean.
	Uniform     Shape = "uniform"     // Calls are up to Spread times Mean quicker or slower.
	Exponential Shape = "exponential" // Spread is not used.
	LogNormal   Shape = "lognormal"   // Spread is the standard deviation of the logarithm.
)

// Callers is a group of callers that behave alike. Set Rate, or Trace, or Workers and Items.
type Callers struct {
	// Name picks the group in a [Filter].
	Name string
	// Route names the world's route that they call. With none they call the server itself.
	Route string

	// Rate is the requests in a second, whatever becomes of earlier ones. They arrive
	// at random, unless Even spaces them evenly.
	Rate float64
	Even bool
	// Burst is the number of requests that arrive together. 0 means 1.
	Burst int
	// Requests arrive at that Rate from At on, and stop after For unless that is 0.
	At, For time.Duration

	// Trace is recorded requests, in the order of their times. [ReadTrace] reads them from a file.
	Trace []Arrival

	// Workers take Items requests, each worker one at a time, as in a batch job. An item
	// that none has begun within ten times the world's Duration is not served. One that fails
	// takes its worker at least a tenth of the mean latency, even if no call was made.
	Workers, Items int

	// FanOut is the number of executions that a request starts at once. It is served if all of
	// them succeed. 0 means 1.
	FanOut int

	// Deadline, unless 0, is the time that a request's context allows.
	Deadline time.Duration
	// CancelAfter, unless 0, cancels a request after this long, with no deadline to
	// warn of it, as when the client of an HTTP handler hangs up.
	CancelAfter time.Duration

	// Priority is the level in a request's context, and Tenant what [Tenant] finds there.
	Priority priority.Level
	Tenant   string
}

func (c Callers) span() span { return span{c.At, c.For} }

// Scaled returns w for a service that gets rate requests a second and answers in
// latency. Every time in w is stretched as the latency of its first callers is. The workers, items,
// bursts, traces and clients change in proportion, so the load stays the same share of capacity.
// To keep it so, the rate is rounded to suit a whole number of workers.
func (w World) Scaled(rate float64, latency time.Duration) World {
	stretch := float64(latency) / float64(w.firstLatency())
	size := rate / w.Rate() * stretch
	if workers := float64(w.Server.Workers); workers > 0 && size > 0 {
		size = max(math.Round(workers*size), 1) / workers
	}
	scale := func(times ...*time.Duration) {
		for _, d := range times {
			*d = time.Duration(math.Round(float64(*d) * stretch))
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
	scale(&w.Server.Latency.Mean, &w.Duration, &w.MeasureFrom, &w.AttemptTimeout, &w.Server.Quota.Period)
	resize(&w.Server.Workers, &w.Server.MaxInFlight, &w.Clients, &w.Server.Quota.Requests, &w.Server.Quota.Tokens)
	for i := range w.Routes {
		r := &w.Routes[i]
		scale(&r.Latency.Mean, &r.Stream.Mean)
		resize(&r.Workers)
	}
	for i := range w.Callers {
		c := &w.Callers[i]
		c.Rate *= size / stretch
		scale(&c.At, &c.For, &c.Deadline, &c.CancelAfter)
		c.Trace = scaleTrace(c.Trace, size, scale)
		resize(&c.Workers, &c.Items, &c.Burst)
	}
	for i := range w.Faults {
		scale(&w.Faults[i].At, &w.Faults[i].For)
	}
	return w
}

func (w *World) firstLatency() time.Duration {
	if len(w.Callers) == 0 {
		return w.Server.Latency.Mean
	}
	c := w.Callers[0]
	if len(c.Trace) > 0 {
		c.Route = cmp.Or(c.Trace[0].Route, c.Route)
	}
	return w.route(c.Route).Latency.Mean
}

func (w World) clone() World {
	w.Routes, w.Callers = slices.Clone(w.Routes), slices.Clone(w.Callers)
	w.Faults, w.Endpoints = slices.Clone(w.Faults), slices.Clone(w.Endpoints)
	return w
}

// Rate returns the requests in a second when there is no fault, on average over the Duration. Workers
// count as if every call took the mean latency.
func (w World) Rate() (rate float64) {
	for _, c := range w.Callers {
		length := cmp.Or(w.Duration, 1).Seconds()
		rate += c.Rate*((min(c.span().end(), w.Duration)-c.At).Seconds()/length) + float64(len(c.Trace))/length
		if c.Workers > 0 {
			rate += float64(c.Workers) / w.route(c.Route).Latency.Mean.Seconds()
		}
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
		if v.Type() == reflect.TypeFor[[]Arrival]() {
			return fmt.Sprint(v.Len(), " arrivals")
		}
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
