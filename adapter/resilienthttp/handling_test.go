package resilienthttp_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/standard"
)

func fileWith(layers string) []byte {
	return []byte("version: 1\npipelines:\n  web: [" + layers + "]\n")
}

func fromFile(t *testing.T, layers string) (*registry.Registry, *pipeline.Pipeline[*http.Response]) {
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), fileWith(layers)))
	p, err := registry.Get(r, "web", resilienthttp.Handling()) //nolint:bodyclose // only a type argument
	require.NoError(t, err)
	return r, p
}

// oneHostDown answers for bad.test with a 503, and for any other host with "ok".
func oneHostDown(n int, w http.ResponseWriter, r *http.Request) {
	failing(map[bool]int{true: n}[r.Host == "bad.test"])(n, w, r)
}

func TestOneCallFitsAPipelineToHTTP(t *testing.T) {
	_, ofFile := fromFile(t, "standard: {}")                          //nolint:bodyclose // only a type argument
	own := pipelineOf(standard.New(resilienthttp.StandardDefaults())) //nolint:bodyclose // only a type argument
	for _, p := range []*pipeline.Pipeline[*http.Response]{ofFile, own} {
		assert.InDelta(t, 2.2, waitAfter(t, "2", options{Pipeline: p}).Seconds(), 0.2)
	}
}

func TestAFilesPipelineKeepsEachHostsStateOverReloads(t *testing.T) {
	for _, layers := range []string{
		"standard: {breaker: {break_duration: 1h, max_break_duration: 1h}}",
		"breaker: {consecutive_failures: 3, break_duration: 1h}",
		"rate_limiter: {limit: 2, period: 1h, key: dependency}",
	} {
		synctest.Test(t, func(t *testing.T) {
			r, p := fromFile(t, layers) //nolint:bodyclose // only a type argument
			transport := newTransport(t, options{Base: inMemory(t, oneHostDown).base, Pipeline: p})
			for range 50 {
				_, _ = fetch(transport, get(t, "http://bad.test"))
				time.Sleep(20 * time.Millisecond)
			}
			for range 2 {
				_, err := fetch(transport, get(t, "http://bad.test"))
				require.ErrorIs(t, err, outcome.ErrRejected, layers)
				assert.Equal(t, "ok", mustFetch(t, transport, get(t, "http://good.test")), layers)
				require.NoError(t, r.Load(t.Context(), fileWith(layers)))
			}
		})
	}
}

func TestAFilesQuotaIsForAllHostsUnlessItSaysOtherwise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p := fromFile(t, "rate_limiter: {limit: 1, period: 1h}") //nolint:bodyclose // only a type argument
		transport := newTransport(t, options{Base: inMemory(t, oneHostDown).base, Pipeline: p})
		mustFetch(t, transport, get(t, "http://one.test"))
		_, err := fetch(transport, get(t, "http://other.test"))
		assert.ErrorIs(t, err, outcome.ErrRejected)
	})
}
