package balancer

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
)

// Options configure a balancer strategy. Only Pool must be set.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "balancer".
	Name string
	// Pool has the endpoints.
	Pool *Pool
	// ShouldHandle picks the outcomes that count against an endpoint. Nil means
	// [predicate.Faults]. It is not asked about a rejection, or once the context is done.
	ShouldHandle predicate.Predicate[T]
	// Breaker delays or rejects calls while every endpoint is ejected. Its circuit is the pool's, so
	// leave Circuit and Circuits unset. Nil means the breaker of the standard stack.
	Breaker *breaker.Options[T]
	// NoBreaker lets every call through even then.
	NoBreaker bool
	// OnStateChange runs when an endpoint leaves or returns, with the context of the call
	// that found it so. It may be called concurrently.
	OnStateChange func(StateChange)
}

// Defaults returns the options of a balancer over a new, empty pool.
func Defaults[T any]() Options[T] {
	return Options[T]{Pool: NewPool(PoolDefaults()), Breaker: stack.Breaker[T]()}
}

// Validate reports every invalid field. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	if o.Pool == nil {
		p.Addf("Pool", "is nil: make one with NewPool")
	} else {
		p.Nested("Pool", o.Pool.Validate())
	}
	if b := o.Breaker; b != nil {
		p.Nested("Breaker", b.Validate())
		if b.Circuit != nil || b.Circuits != nil {
			p.Addf("Breaker", "has a Circuit or Circuits: leave them unset, since the pool has its own")
		}
	}
	return p.Err()
}

func (o *Options[T]) breaker() breaker.Options[T] {
	b := *stack.Breaker[T]()
	if o.Breaker != nil {
		b = *o.Breaker
	}
	if b.ShouldHandle == nil {
		b.ShouldHandle = o.ShouldHandle
	}
	return b
}

// Endpoint is one replica, region or provider.
type Endpoint struct {
	// Name is what [Chosen] returns, such as an address. It appears in events and logs, so
	// keep secrets out of it.
	Name string
	// Tier 0 is preferred. A later tier gets the calls that the earlier ones cannot take.
	Tier int
	// Weight is the endpoint's share of its tier's calls, relative to the others. 0 means 1;
	// for no share, use [ZeroWeight].
	Weight int
}

// ZeroWeight is the Weight of an endpoint that gets no calls, not even retries or probes. It is what
// "weight: 0" means in a file. If every endpoint of a pool has it, they count as equal.
const ZeroWeight = math.MinInt32

// PoolOptions configure a [Pool]. A setting that is 0 has its value from [PoolDefaults].
type PoolOptions struct {
	// Endpoints have different names. There are at most 10,000, and there may be none.
	Endpoints []Endpoint
	// ConsecutiveFailures is the number of failed calls or broken streams in a row that eject an endpoint, or
	// more on routes that often fail. A whole tier is ejected after four times this many. A call whose
	// caller left counts only if it had taken half as long again as is usual for its route.
	ConsecutiveFailures int
	// BreakDuration is the time until an ejected endpoint gets a call as a probe. It doubles
	// with each probe, up to MaxBreakDuration. After eight failed probes, the whole pool makes two in each BreakDuration.
	BreakDuration, MaxBreakDuration time.Duration
	// MaxEjectedRatio, unless 0, is the largest share of each tier that is ejected, from 0 to 1. It is rounded down,
	// but allows one endpoint unless that is all that the last tier has. A tier that is down as a whole still
	// leaves if a later one can take its calls. The count leaves out drained endpoints and those with no weight, and
	// a rest is not an ejection. An endpoint that fails beyond the bound stays, with a smaller share and shown as degraded,
	// and its own circuit can still open. If too many are ejected, as after Configure, the next call returns those whose probes are due first.
	//
	// It is like Envoy's max_ejection_percent with always_eject_one_host, but that counts over all tiers.
	MaxEjectedRatio float64
	// SlowStart is the longest time over which an endpoint that is added or has returned grows to its
	// full share. A return takes no more than half as long as the endpoint was away.
	SlowStart time.Duration
	// MaxRest is the longest that an endpoint's retry-after hint keeps calls from it. After a success, it takes
	// ConsecutiveFailures hints in a row to keep away any call but the one that was given the hint.
	MaxRest time.Duration
}

// PoolDefaults returns an empty pool. It ejects an endpoint after 5 failures in a row, and probes it every 1 to 30
// seconds. A slow start lasts up to 10 seconds, and a rest up to 5 minutes.
func PoolDefaults() PoolOptions {
	return PoolOptions{
		ConsecutiveFailures: 5, BreakDuration: time.Second, MaxBreakDuration: 30 * time.Second,
		SlowStart: 10 * time.Second, MaxRest: 5 * time.Minute,
	}
}

// Validate reports every invalid field.
func (o PoolOptions) Validate() error {
	var p check.Problems
	if len(o.Endpoints) > stack.MaxEndpoints {
		p.Addf("Endpoints", "has %d: must have at most %d", len(o.Endpoints), stack.MaxEndpoints)
		return p.Err()
	}
	first := make(map[string]int, len(o.Endpoints))
	for i, e := range o.Endpoints {
		var own check.Problems
		switch earlier, taken := first[e.Name]; {
		case e.Name == "":
			own.Addf("Name", "is empty")
		case taken:
			own.Addf("Name", "is %q, as is that of endpoint %d: must be unique", e.Name, earlier)
		default:
			first[e.Name] = i
		}
		own.AtLeast("Tier", e.Tier, 0)
		if e.Weight != ZeroWeight {
			own.AtLeast("Weight", e.Weight, 0)
		}
		if err := own.Err(); err != nil {
			p.Nested(fmt.Sprintf("Endpoints[%d]", i), err)
		}
	}
	p.AtLeast("ConsecutiveFailures", o.ConsecutiveFailures, 0)
	p.Delay("BreakDuration", o.BreakDuration)
	p.Cap("MaxBreakDuration", o.MaxBreakDuration, "BreakDuration", o.BreakDuration)
	p.Ratio("MaxEjectedRatio", o.MaxEjectedRatio)
	p.Delay("SlowStart", o.SlowStart)
	p.Delay("MaxRest", o.MaxRest)
	return p.Err()
}

// filled returns o with a default for each setting that is 0.
func (o PoolOptions) filled() PoolOptions {
	d := PoolDefaults()
	o.ConsecutiveFailures = cmp.Or(o.ConsecutiveFailures, d.ConsecutiveFailures)
	o.BreakDuration = cmp.Or(o.BreakDuration, d.BreakDuration)
	o.MaxBreakDuration = cmp.Or(o.MaxBreakDuration, max(d.MaxBreakDuration, o.BreakDuration))
	o.SlowStart, o.MaxRest = cmp.Or(o.SlowStart, d.SlowStart), cmp.Or(o.MaxRest, d.MaxRest)
	return o
}
