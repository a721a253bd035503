package batch

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
)

const (
	defaultWorkers   = 8
	defaultMaxOutage = 5 * time.Minute
	defaultMaxHeld   = 100_000
)

// Options configure a batch. The zero value is ready to use.
type Options struct {
	// Workers is the most calls in flight. 0 means 8. Only a lone worker keeps the order of the
	// sequence, until an item fails.
	Workers int
	// Pipeline, if set, runs each call, as for a quota or a timeout. The batch has its clock, randomizer,
	// listeners and classifier, or without it those of the execution that the batch runs in.
	// A call that gets no deadline from the pipeline or the caller gets one of 5 minutes.
	Pipeline *pipeline.Pipeline[any]
	// MaxOutage is how long calls may fail, or be rejected, with no success before the batch gives
	// up. It is also the longest retry-after hint that a failed item waits for, and how long an
	// overload is waited out. Keep it above the longest call. 0 means 5 minutes.
	MaxOutage time.Duration
	// MaxHeld bounds each of three lists: the unfinished items, the failures, and the items that are
	// read only to be listed as never started. A batch stops when that many have failed, and takes a
	// longer run of bad items for an outage. 0 means 100,000.
	MaxHeld int
	// OnProgress runs when items have finished, and when a pause begins or ends, never concurrently.
	// No call starts until it returns.
	OnProgress func(context.Context, Progress)
}

// Validate reports every invalid field. [Run] calls it.
func (o Options) Validate() error {
	var p check.Problems
	p.AtLeast("Workers", o.Workers, 0)
	if o.Pipeline != nil && o.Pipeline.Describe() == nil {
		p.Addf("Pipeline", "was not made by pipeline.New")
	}
	p.Delay("MaxOutage", o.MaxOutage)
	p.AtLeast("MaxHeld", o.MaxHeld, 0)
	return p.Err()
}

func (o Options) withDefaults() Options {
	o.Workers = cmp.Or(o.Workers, defaultWorkers)
	o.MaxOutage = cmp.Or(o.MaxOutage, defaultMaxOutage)
	o.MaxHeld = cmp.Or(o.MaxHeld, defaultMaxHeld)
	return o
}
