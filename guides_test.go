package holdfast_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/pipeline"
)

// fileOf returns the first configuration file on a page, less its version.
func fileOf(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(text), "```yaml\nversion: 1\n")
	require.True(t, found)
	file, _, _ := strings.Cut(rest, "```")
	return file
}

func TestTheGuidesPipelineForAnSDKWaitsAndRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vendor := &backends{handler: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("limited") {
				w.WriteHeader(http.StatusTooManyRequests)
			} else {
				assert.NoError(t, pipeline.From(r.Context()).Sleep(5*time.Minute))
			}
		}}
		r := open(t, vendor, fileOf(t, "docs/guides/sdks.md"))
		const limited = 100
		for range limited {
			require.Equal(t, "api.openai.com", r.call("GET https://api.openai.com/v1/responses?limited"))
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, "api.openai.com", r.call("POST https://api.openai.com/v1/responses"))
		assert.Len(t, vendor.take(), limited+1)
		assert.Contains(t, r.page(), "vendor")
		assert.NotContains(t, r.log.String(), "OnWarning")
	})
}

func TestTheGuidesPipelineForADatabaseWaitsOutARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, nil, fileOf(t, "docs/guides/databases.md"))
		p, err := holdfast.Pipeline[any](r.Service, "database")
		require.NoError(t, err)
		back := time.Now().Add(5 * time.Second)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				assert.NoError(t, pipeline.Run(t.Context(), p, func(ctx context.Context) error {
					if time.Now().Before(back) {
						return errors.New("connection refused")
					}
					return pipeline.From(ctx).Sleep(12 * time.Second)
				}))
			})
			time.Sleep(100 * time.Millisecond)
		}
		wg.Wait()
		assert.NotContains(t, r.log.String(), "OnWarning")
	})
}
