package recipes

import (
	"context"
	"crypto/rand"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStalePriceIsServedForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id, calls := rand.Text(), 0 // The cache outlives the test.
		up := func(context.Context) (int, error) { calls++; return 999, nil }
		down := func(context.Context) (int, error) { return 0, io.EOF }
		expect := func(fetch func(context.Context) (int, error)) {
			t.Helper()
			got, err := price(t.Context(), id, fetch)
			require.NoError(t, err)
			assert.Equal(t, 999, got)
		}

		expect(up)
		expect(up)
		assert.Equal(t, 1, calls)
		_, err := price(t.Context(), "other"+id, down)
		require.ErrorIs(t, err, io.EOF)

		time.Sleep(2 * time.Minute)
		ctx, cancel := context.WithCancel(t.Context())
		_, err = price(ctx, id, func(ctx context.Context) (int, error) { cancel(); return 0, ctx.Err() })
		require.ErrorIs(t, err, context.Canceled)
		expect(down)

		time.Sleep(time.Hour)
		_, err = price(t.Context(), id, down)
		require.ErrorIs(t, err, io.EOF)
		expect(up)
		assert.Equal(t, 2, calls)
	})
}
