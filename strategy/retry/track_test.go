package retry_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestTrackSaysWhetherARetryGaveUp(t *testing.T) {
	handled := func(a arguments) bool { return errors.Is(a.Outcome.Err, io.EOF) }
	for name, c := range map[string]struct {
		op   script
		want bool
	}{
		"success":                {returns(nil), false},
		"success on a retry":     {returns(io.EOF, nil), false},
		"every attempt fails":    {returns(io.EOF, io.EOF, io.EOF), true},
		"a permanent error":      {returns(io.EOF, retry.Permanent(io.EOF)), false},
		"the repeat is rejected": {returns(io.EOF, outcome.ErrRejected), true},
		"the first is rejected":  {returns(outcome.ErrRejected), false},
	} {
		for _, r := range []*rig{instant(), unheard()} {
			outer, outerGaveUp := retry.Track(t.Context())
			ctx, gaveUp := retry.Track(outer)
			_, _ = r.run(ctx, c.op, retry.New(retry.Options[int]{MaxRetryAttempts: 2, ShouldHandle: handled}))
			assert.Equal(t, c.want, gaveUp(), name)
			assert.Equal(t, c.want, outerGaveUp(), name)
		}
	}
}

func TestTrackSeesARetryThatItsBudgetStopped(t *testing.T) {
	opts := retry.Options[any]{MaxRetryAttempts: 10_000, Budget: budget.New(budget.Defaults())}
	ctx, gaveUp := retry.Track(t.Context())
	err := pipeline.Run(ctx, pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(opts))), func(context.Context) error { return io.EOF })
	require.ErrorIs(t, err, budget.ErrExhausted)
	assert.True(t, gaveUp())
}
