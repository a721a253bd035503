package otelpipeline_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestAttemptThatADrainKeptFromARetryIsDrained(t *testing.T) {
	for name, failure := range map[string]error{"an error": assert.AnError, "a bad result": nil} {
		s := newSDK(t).withoutLogs()
		p := s.pipeline(retry.New(retry.Options[int]{MaxRetryAttempts: 3, ShouldHandle: func(predicate.Arguments[int]) bool { return true }}))
		ctx, drain := pipeline.WithDrain(t.Context())
		_, _ = p.Execute(ctx, func(context.Context) (int, error) {
			drain()
			return 0, failure
		})
		attempts := s.counts(attemptDuration)
		require.Len(t, attempts, 1, name)
		for attrs := range attempts {
			assert.Contains(t, attrs, "error.type=drained", name)
		}
	}
}
