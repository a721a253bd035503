package limiter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// RateOptions configure a [Rate]. Start from [RateDefaults].
type RateOptions struct {
	// Limit calls may start in each Period, on average. It is at least 1.
	Limit  int
	Period time.Duration
	// Burst, unless 0, replaces Limit as the number of calls that may start at
	// once after a pause. With 1, calls are evenly spaced.
	Burst int
	// MaxWait, unless 0, rejects at once a call whose turn is further off.
	// Without MaxQueue, no call waits.
	MaxWait time.Duration
	// MaxQueue is the number of calls that may wait for their turn.
	MaxQueue int
	// Key, if set, gives each key a limit and a queue of its own. MaxKeys keys are kept
	// whole, and so is any with a queued call. Of 100,000 more, only the tokens spent are
	// kept. Past that, the key that is nearest to its whole burst gets it back early.
	Key     func(context.Context) string
	MaxKeys int
}

// RateDefaults returns a limit of 1,000 calls a second, with no queue.
func RateDefaults() RateOptions {
	return RateOptions{Limit: 1000, Period: time.Second, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field.
func (o RateOptions) Validate() error {
	var p check.Problems
	p.AtLeast("Limit", o.Limit, 1)
	p.Period("Period", o.Period)
	p.AtLeast("Burst", o.Burst, 0)
	p.Delay("MaxWait", o.MaxWait)
	p.AtLeast("MaxQueue", o.MaxQueue, 0)
	keyed.Check(&p, o.Key, o.MaxKeys)
	return p.Err()
}

func (o RateOptions) burst() int { return cmp.Or(o.Burst, o.Limit) }

func (o RateOptions) perSecond() rate.Limit {
	return rate.Limit(float64(o.Limit) / o.Period.Seconds())
}

// Rate is a [Limiter] of the calls in a period: a token bucket that starts full.
// Its queue is first come, first served. It refuses with [ErrRateLimited], and
// does so at once, in an [*outcome.NoTimeError], if a call's turn would not come
// before its deadline. Pipelines that share one need the same clock. Make one with [NewRate].
type Rate struct {
	settings check.Settings[RateOptions]
	buckets  keyed.Table[bucket]
	dropped  ledger
}

// NewRate returns a limiter with its whole burst. [pipeline.New] reports invalid
// options, and so does Acquire.
func NewRate(opts RateOptions) *Rate {
	r := new(Rate)
	r.settings.Init(opts)
	return r
}

// Validate reports every invalid field of the options.
func (r *Rate) Validate() error {
	_, err := r.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. Spent tokens stay spent, and
// a larger burst fills at the new rate. Queued calls keep their places, but one
// whose turn would now come too late is refused.
func (r *Rate) Configure(opts RateOptions) error {
	if err := r.settings.Replace(opts); err != nil {
		return err
	}
	for _, b := range r.buckets.All() {
		b.refresh()
	}
	r.dropped.refresh()
	return nil
}

// String gives the settings in one line.
func (r *Rate) String() string {
	opts, _ := r.settings.Load()
	return fmt.Sprintf("rate %d per %v, burst %d, queue %d", opts.Limit, opts.Period, opts.burst(), opts.MaxQueue)
}

// Gauges gives the calls queued, summed over the keys.
func (r *Rate) Gauges() []telemetry.Gauge {
	var queued int64
	for _, b := range r.buckets.All() {
		b.mu.Lock()
		queued += int64(b.len())
		b.mu.Unlock()
	}
	return []telemetry.Gauge{{Name: telemetry.GaugeQueued, Value: queued}}
}

// Acquire implements [Limiter]. Its permit has nothing to give back.
func (r *Rate) Acquire(ctx pipeline.Context) (Permit, error) {
	opts, err := r.settings.Load()
	if err == nil {
		err = loop.NotStarted(ctx, nil) // A token cannot be given back, so none is taken for a done context.
	}
	if err != nil {
		return Permit{}, err
	}
	key := keyed.Of(ctx, opts.Key)
	e := r.buckets.UseOwn(key, opts.MaxKeys, (*bucket).retire)
	defer e.Done()
	w, err := e.State.enter(ctx, r, key)
	if w != nil {
		err = e.State.wait(ctx, w, &e.State)
	}
	return Permit{}, err
}
