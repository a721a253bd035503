package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/telemetry"
)

func TestThePageSaysWhichRouteIsLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		history := NewHistory()
		shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Name: "api", Listeners: []telemetry.Listener{history}})
		require.NoError(t, err)
		workers := make(chan struct{}, 10)
		server := shed(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				workers <- struct{}{}
				time.Sleep(200 * time.Millisecond)
				<-workers
			}
			time.Sleep(2 * time.Millisecond)
		}))
		var requests sync.WaitGroup
		defer requests.Wait()
		send := func(method, path string) {
			requests.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, path, nil))
			})
		}
		for i := range 3500 {
			gap := 40 * time.Millisecond
			if i >= 500 {
				gap /= 6
			}
			send(http.MethodPost, fmt.Sprintf("/reports/%d?token=hush", i))
			send(http.MethodGet, fmt.Sprintf("/orders/%d", i))
			time.Sleep(gap)
		}

		c := newClient(t, Options{History: history}, shed)
		state := c.json("").states()[0]
		assert.Equal(t, inspect.Degraded, state.Health)
		assert.Contains(t, state.Reason, "POST /reports/*")
		page := c.page("")
		assert.Contains(t, page, state.Reason)
		assert.NotContains(t, page, "/orders")
		assert.NotContains(t, page, "hush")
		assert.Len(t, c.json("q=/reports").states(), 1, "a search finds the route")
		assert.Empty(t, c.json("q=/orders").Pipelines)
	})
}
