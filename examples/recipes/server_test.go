package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProtectedServerStaysUsefulInAnOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := make(chan struct{}, 4) // 80 requests a second
		mux := http.NewServeMux()
		mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
		mux.HandleFunc("/work", func(http.ResponseWriter, *http.Request) {
			workers <- struct{}{}
			time.Sleep(50 * time.Millisecond)
			<-workers
		})
		handler, err := protect(mux)
		require.NoError(t, err)
		get := func(ctx context.Context, path string) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
			return w
		}

		var served, shed atomic.Int64
		var wg sync.WaitGroup
		for range 4000 { // 200 a second, for 20 s
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				switch w := get(ctx, "/work"); {
				case w.Code == http.StatusServiceUnavailable:
					assert.NotEmpty(t, w.Header().Get("Retry-After"))
					shed.Add(1)
				case ctx.Err() == nil:
					served.Add(1)
				}
			})
			began := time.Now()
			assert.Equal(t, http.StatusOK, get(t.Context(), "/healthz").Code)
			assert.Zero(t, time.Since(began))
			time.Sleep(5 * time.Millisecond)
		}
		wg.Wait()
		assert.Greater(t, served.Load(), int64(1300), "of a capacity of 1,600")
		assert.Greater(t, shed.Load(), int64(2000))

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.Equal(t, http.StatusServiceUnavailable, get(ctx, "/work").Code)
	})
}
