package limiter_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/limiter"
)

func TestNestedCallSharesTheAdaptivePermitWithinAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := limiter.AdaptiveDefaults()
		opts.MaxQueue = 0
		a := limiter.NewAdaptive(opts)
		stall(t.Context(), t, limitedBy(a))
		p := limitedBy(limiter.All(a, limiter.NewRate(limiter.RateDefaults())))
		_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
			return p.Execute(ctx, takes(time.Millisecond, nil))
		})
		require.NoError(t, err)
	})
}
