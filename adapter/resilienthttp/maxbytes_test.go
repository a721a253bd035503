package resilienthttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

func TestABodyOverItsLimitClosesTheConnection(t *testing.T) {
	const limit = 10
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerDefaults())
	require.NoError(t, err)
	read := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	for name, c := range map[string]struct {
		handler http.Handler
		size    int
	}{
		"limited outside":               {http.MaxBytesHandler(shed(read), limit), 1000},
		"limited inside, and very long": {shed(http.MaxBytesHandler(read, limit)), 300 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.handler)
			defer server.Close()
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(strings.Repeat("x", c.size)))
			require.NoError(t, err)
			resp, err := server.Client().Do(req)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			assert.Equal(t, http.StatusRequestEntityTooLarge, resp.StatusCode)
			assert.True(t, resp.Close)
		})
	}
}
