package resilientsql

import (
	"context"

	"github.com/holdfast/holdfast/pipeline"
)

// reasonSent is what events say of an operation that is not repeated.
const reasonSent = "a write has been sent to the database, and may have taken effect"

// sendOnce calls send, which makes a write take effect. From then on nothing at any depth repeats the
// operation, unless the database answers that the write had no effect.
func sendOnce(ctx context.Context, send func() error) (sent bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	won := pipeline.Claim(ctx)
	if !won {
		return false, pipeline.ErrNotRepeatable
	}
	// Unlike SetRepeatable, this lifts its own limit and leaves those of other writes.
	lift := pipeline.LimitRepeats(ctx, pipeline.RepeatNever, reasonSent)
	err = send()
	if classOf(err).hadNoEffect() {
		lift()
	}
	return true, err
}
