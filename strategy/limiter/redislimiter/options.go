package redislimiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/strategy/limiter"
)

// maxDuration is the bound that package limiter puts on its durations.
const maxDuration = 24 * time.Hour

// Fallback says what becomes of calls while Redis is unavailable. With
// cluster-require-full-coverage, all shards of a Cluster fail together.
//
// A local share starts with its whole burst, which is at least 1. In an outage, each process may
// start one call that costs as much as the burst of all processes. The hint of a refusal by Reject
// is the time until the next probe.
type Fallback int

// The fallbacks.
const (
	LocalShare Fallback = iota // each process keeps to its part of the limit
	Allow                      // every call starts
	Reject                     // every call is refused, with ErrUnavailable
)

// String gives "local_share", "allow" or "reject".
func (f Fallback) String() string {
	switch f {
	case LocalShare:
		return "local_share"
	case Allow:
		return "allow"
	case Reject:
		return "reject"
	}
	return fmt.Sprintf("Fallback(%d)", int(f))
}

// MarshalText gives the text of [Fallback.String].
func (f Fallback) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads "local_share", "allow" or "reject".
func (f *Fallback) UnmarshalText(text []byte) error {
	for known := LocalShare; known <= Reject; known++ {
		if string(text) == known.String() {
			*f = known
			return nil
		}
	}
	return errors.New("must be one of local_share, allow, reject")
}

// Options configure a [Limiter]. Start from [Defaults].
type Options struct {
	// Client reaches Redis or Valkey. The limiter never closes it. A wrapper that hides the client's
	// type counts as one shard. Keep ConnMaxIdleTime below the network's limit, since each connection
	// that is dropped silently costs a probe.
	Client redis.UniversalClient
	// Name identifies the limit in Redis. Limiters of one name share it.
	Name string

	// Limit calls may start in each Period, on average, in all processes
	// together. It is at least 1.
	Limit  int
	Period time.Duration
	// Burst, unless 0, replaces Limit as the number of calls, or their cost, that may
	// start at once after an idle time. With 1 and no Cost, calls are evenly spaced.
	Burst int
	// MaxWait, unless 0, rejects at once a call whose turn is further off.
	// Without MaxQueue, no call waits.
	MaxWait time.Duration
	// MaxQueue is the number of calls that may wait for their turn, in all
	// processes together.
	// Where a turn is fixed, the calls ahead of it are taken to cost as much as it does, and each
	// token of a debt takes a place, so the count is inexact. Calls with listed turns count only each
	// other.
	//
	// At most 1,000 turns are listed, and later ones are fixed. Each request reads the whole list, which
	// takes Redis about 2 ms at that size. A listed call may start up to a second after a refund brought
	// its turn. It pays twice if Redis loses the list but keeps the bucket, or if it asks over a minute
	// late. Tokens are lost if a process ends with calls in the queue.
	MaxQueue int
	// Key, if set, gives each key a limit and a queue of its own. MaxKeys bounds
	// the keys kept in this process, as in [limiter.RateOptions]. Those in Redis
	// expire instead.
	Key     func(context.Context) string
	MaxKeys int
	// Cost, if set, gives the tokens that a call reserves before it starts, and Limit
	// and Burst then count those. Nil means 1. A call that costs more than the burst is
	// refused with [limiter.ErrCostAboveBurst]. Tokens are saved for a large call
	// that small ones keep out.
	Cost func(context.Context) int
	// MaxPause, unless 0, lets a failure with a retry-after hint pause the key of its
	// call, for as long as the hint asks or at most this long. See [Limiter.Pause].
	MaxPause time.Duration

	// Timeout is the longest that a call waits for Redis, in real time and
	// whatever the client's options. Keep it well above the usual round trip.
	// The round trip itself goes on until the client's ReadTimeout, or ends with Timeout if the client
	// has ContextTimeoutEnabled. Its tokens are lost if a slow server runs the command after Timeout.
	Timeout time.Duration
	// ProbeInterval is the pause, during an outage, before one call tries Redis
	// again.
	ProbeInterval time.Duration
	// Fallback decides calls during an outage.
	Fallback Fallback
	// Processes is the number of processes that share the limit. LocalShare
	// needs it, and divides Limit, Burst and MaxQueue by it.
	Processes int
}

// Defaults returns a limit of 1,000 calls a second with no queue, a timeout of
// 100 ms, a probe every second and [LocalShare]. Client, Name and Processes have
// no default.
func Defaults() Options {
	rate := limiter.RateDefaults()
	return Options{
		Limit: rate.Limit, Period: rate.Period, MaxKeys: rate.MaxKeys,
		Timeout: 100 * time.Millisecond, ProbeInterval: time.Second,
	}
}

// Validate reports every invalid field.
func (o Options) Validate() error {
	var errs []error
	if v := reflect.ValueOf(o.Client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		errs = append(errs, invalid("Client", "nil", "pass a go-redis client"))
	}
	if o.Name == "" {
		errs = append(errs, invalid("Name", "empty", "write the name under which processes share the limit"))
	}
	errs = append(errs, o.fleetLimit().Validate(), checkPeriod("Timeout", o.Timeout), checkPeriod("ProbeInterval", o.ProbeInterval))
	if o.Fallback < LocalShare || o.Fallback > Reject {
		errs = append(errs, invalid("Fallback", int(o.Fallback), "must be LocalShare, Allow or Reject"))
	}
	if o.Processes < 0 || o.Processes == 0 && o.Fallback == LocalShare {
		errs = append(errs, invalid("Processes", o.Processes, "write the number of processes that share the limit"))
	}
	return errors.Join(errs...)
}

func checkPeriod(field string, d time.Duration) error {
	if d <= 0 || d > maxDuration {
		return invalid(field, d, "must be above 0 and at most 24h")
	}
	return nil
}

func invalid(field string, value any, reason string) error {
	return fmt.Errorf("%s is %v: %s", field, value, reason)
}

func (o Options) burst() int { return cmp.Or(o.Burst, o.Limit) }

// fleetLimit is the limit of all processes together.
func (o Options) fleetLimit() limiter.RateOptions {
	return limiter.RateOptions{
		Limit: o.Limit, Period: o.Period, Burst: o.Burst,
		MaxWait: o.MaxWait, MaxQueue: o.MaxQueue, Key: o.Key, MaxKeys: o.MaxKeys,
		Cost: o.Cost, MaxPause: o.MaxPause,
	}
}

// share is the part of one process.
func (o Options) share() limiter.RateOptions {
	n, r := max(o.Processes, 1), o.fleetLimit()
	r.Limit, r.Burst = max(o.Limit/n, 1), max(o.burst()/n, 1)
	// The period makes up for what the division rounded off.
	period := float64(o.Period) * float64(r.Limit) * float64(n) / float64(o.Limit)
	r.Period = time.Duration(min(max(period, 1), float64(maxDuration)))
	if o.MaxQueue > 0 {
		r.MaxQueue = max(o.MaxQueue/n, 1)
	}
	return r
}
