package breaker

import (
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

const defaultMaxQueue = 10_000

// Options configure a breaker. Start from [Defaults]. The circuit opens when any
// of FailureRatio, SlowCallRatio and ConsecutiveFailures is reached; 0 turns one off.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "breaker".
	Name string
	// ShouldHandle picks the outcomes that are failures. Nil means
	// [predicate.Faults]. Whatever it says, a call whose context was cancelled is
	// ignored, and one that ran past the context's deadline to an error is a failure.
	ShouldHandle predicate.Predicate[T]

	// FailureRatio is the share of recent calls that must fail, from 0 to 1.
	FailureRatio float64
	// SlowCallRatio is the share of recent calls that must take at least
	// SlowCallDuration.
	SlowCallRatio    float64
	SlowCallDuration time.Duration
	// The ratios are of the calls that ended in the last SamplingDuration, and
	// count only if there are at least MinimumThroughput of them.
	MinimumThroughput int
	SamplingDuration  time.Duration
	// SamplingCalls, unless 0, replaces SamplingDuration: the ratios are of the last
	// so many calls, however old. It is at most 10,000. A MinimumThroughput that is
	// 0 or above it means a full window.
	SamplingCalls int
	// ConsecutiveFailures is the number of calls that must fail in a row, with
	// at least ConsecutiveDuration between the first and the last. A call that
	// was in flight when another succeeded does not count.
	ConsecutiveFailures int
	ConsecutiveDuration time.Duration
	// MaxConsecutiveFailures, unless 0, keeps the circuit closed for a dependency that answers some calls. It lets
	// ConsecutiveFailures grow up to this many, and ConsecutiveDuration in proportion. Both double each time the
	// circuit closes, and one doubling is undone every 30 seconds. Within the same bounds, a run must also
	// last until two thirds of ConsecutiveFailures successes were due, at their recent pace.
	MaxConsecutiveFailures int
	// IgnoreRetries counts only first attempts toward opening, so that a few
	// requests that fail again and again do not pass for an outage. Hedges and a
	// waiter's later polls are not first attempts either.
	IgnoreRetries bool

	// BreakDuration is how long the circuit stays open before it admits a probe.
	BreakDuration time.Duration
	// MaxBreakDuration, unless 0, doubles the break after each failed probe, up
	// to this length.
	MaxBreakDuration time.Duration
	// BreakDurationGenerator, if it returns true and more than zero, replaces the
	// length of a break, and MaxBreakDuration does not cap it. It gets the outcome
	// that is about to open the circuit, and as Attempt the number of probes that
	// have failed since it was closed.
	BreakDurationGenerator func(predicate.Arguments[T]) (time.Duration, bool)
	// GracePeriod hides a short outage: for this long after the circuit opens, calls sleep rather than fail. They
	// wake at random, up to a quarter of it after the break, and not sooner if the circuit closes. A failed probe
	// does not restart it. A call with no time to sleep gets a rejection that also matches
	// [context.DeadlineExceeded].
	GracePeriod time.Duration
	// MaxWait, unless 0, has every call wait this long for the circuit to close, or for its
	// turn as a probe, however long the outage. It suits workers that have nothing else to do.
	MaxWait time.Duration
	// RejectionDelay, unless 0, stops a caller's loop from spinning. A rejection waits as long as the latest
	// failed call took, up to this long. During a probe it waits this long, or twice a recent success if that is
	// more. It never uses over half of the call's time, and the call goes ahead if the circuit closes.
	//
	// The circuit also closes once probes have lasted this long, and four times as long as calls took to fail.
	RejectionDelay time.Duration
	// MaxQueue bounds the calls that wait for one circuit, for any reason. The rest are rejected at once. 0 means
	// 10,000.
	MaxQueue int
	// SuccessThreshold is the number of probes that must succeed, with no failure between
	// them, to close the circuit. There is no break between them. 0 means 1.
	SuccessThreshold int
	// DryRun lets every call through at once. The circuit opens and closes as it would, and each call
	// that it would have refused is reported as [OnCircuitWouldReject] and is not counted.
	DryRun bool

	// Circuit, if set, is the state to use, which the caller can read, control
	// and share. Circuits does the same with one circuit for each key. With
	// neither, each strategy has a circuit of its own.
	Circuit  *Circuit
	Circuits *Circuits
	// OnStateChange runs once for each change that this strategy's calls make, in
	// order, and never concurrently for one circuit. A change made while a hook
	// runs is announced after it, by the same goroutine.
	// The hook runs outside any lock, so it may read, control or call its breaker. Once 1,024 changes wait
	// for a slow hook or listener, an open circuit admits no probe until it catches up.
	OnStateChange func(StateChange)
}

// StateChange describes a circuit's move from one state to another.
type StateChange struct {
	// Context is that of the call that made the change or, for a manual change,
	// of the first call after it. That call may have returned.
	Context pipeline.Context
	// Key is the circuit's key in [Circuits]. It is empty for a single circuit.
	Key      string
	From, To State
	// Err is the error that opened the circuit, if one did, or the one that a result
	// stands for. See [pipeline.ErrorOf].
	Err error
	// BreakDuration is the length of the break, if To is Open.
	BreakDuration time.Duration
}

// Defaults returns a breaker that opens for 5 seconds when a tenth of at least
// 100 calls in 30 seconds have failed.
func Defaults[T any]() Options[T] {
	return Options[T]{
		FailureRatio: 0.1, MinimumThroughput: 100, SamplingDuration: 30 * time.Second, BreakDuration: 5 * time.Second,
		MaxQueue: defaultMaxQueue,
	}
}

// Validate reports every invalid field. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	p.Ratio("FailureRatio", o.FailureRatio)
	p.Ratio("SlowCallRatio", o.SlowCallRatio)
	p.Delay("SlowCallDuration", o.SlowCallDuration)
	if (o.SlowCallRatio == 0) != (o.SlowCallDuration == 0) {
		p.Addf("SlowCallRatio", "is %v and SlowCallDuration is %v: set both or neither", o.SlowCallRatio, o.SlowCallDuration)
	}
	if o.samples() && o.SamplingCalls == 0 {
		p.AtLeast("MinimumThroughput", o.MinimumThroughput, 1)
		p.Period("SamplingDuration", o.SamplingDuration)
	} else {
		p.AtLeast("MinimumThroughput", o.MinimumThroughput, 0)
		p.Delay("SamplingDuration", o.SamplingDuration)
	}
	if o.SamplingCalls < 0 || o.SamplingCalls > maxSamplingCalls {
		p.Addf("SamplingCalls", "is %d: must be from 0 to %d", o.SamplingCalls, maxSamplingCalls)
	}
	if !o.samples() && o.ConsecutiveFailures == 0 {
		p.Addf("FailureRatio", "is 0, as are SlowCallRatio and ConsecutiveFailures: set one, or the circuit never opens")
	}
	p.AtLeast("ConsecutiveFailures", o.ConsecutiveFailures, 0)
	p.Delay("ConsecutiveDuration", o.ConsecutiveDuration)
	p.AtLeast("MaxConsecutiveFailures", o.MaxConsecutiveFailures, 0)
	p.Period("BreakDuration", o.BreakDuration)
	p.Cap("MaxBreakDuration", o.MaxBreakDuration, "BreakDuration", o.BreakDuration)
	p.Delay("GracePeriod", o.GracePeriod)
	p.Delay("MaxWait", o.MaxWait)
	p.Delay("RejectionDelay", o.RejectionDelay)
	p.AtLeast("MaxQueue", o.MaxQueue, 0)
	p.AtLeast("SuccessThreshold", o.SuccessThreshold, 0)
	if o.Circuits != nil {
		p.Nested("Circuits", o.Circuits.Validate())
		if o.Circuit != nil {
			p.Addf("Circuits", "and Circuit are both set: choose one")
		}
	}
	return p.Err()
}

func (o *Options[T]) samples() bool { return o.FailureRatio != 0 || o.SlowCallRatio != 0 }

func (o *Options[T]) sampleSummary() string {
	switch fewest := o.fewestCalls(); {
	case o.SamplingCalls == 0:
		return fmt.Sprintf("%d in %v", fewest, o.SamplingDuration)
	case fewest < o.SamplingCalls:
		return fmt.Sprintf("the last %d to %d", fewest, o.SamplingCalls)
	}
	return fmt.Sprintf("the last %d", o.SamplingCalls)
}

func (o *Options[T]) summary() string {
	var when []string
	if o.FailureRatio > 0 {
		when = append(when, fmt.Sprintf("%.4g%% failed", 100*o.FailureRatio))
	}
	if o.SlowCallRatio > 0 {
		when = append(when, fmt.Sprintf("%.4g%% took %v", 100*o.SlowCallRatio, o.SlowCallDuration))
	}
	if len(when) > 0 {
		when[len(when)-1] += " of " + o.sampleSummary()
	}
	if o.ConsecutiveFailures > 0 {
		when = append(when, fmt.Sprintf("%d failed in a row", o.ConsecutiveFailures))
	}
	return fmt.Sprintf("break %v when %s", o.BreakDuration, strings.Join(when, " or "))
}
