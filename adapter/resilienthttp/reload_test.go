package resilienthttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
)

const (
	stackWithPool = "standard: {pool: {endpoints: [{name: %q}]}}"
	twoBalancers  = "balancer: {name: region, endpoints: [{name: eu}]}\n    - balancer: {endpoints: [{name: %q}]}"
)

func usersFile(strategies string, args ...any) []byte {
	return fmt.Appendf(nil, "version: 1\npipelines:\n  users:\n    - "+strategies, args...)
}

//nolint:bodyclose // only type arguments
func usersPipeline(t *testing.T, file []byte) (*registry.Registry, *pipeline.Pipeline[*http.Response]) {
	t.Helper()
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), file))
	p, err := registry.Get(r, "users", resilienthttp.Handling())
	require.NoError(t, err)
	return r, p
}

func TestAReloadCannotBreakTheEndpointsOfAService(t *testing.T) {
	replica := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer replica.Close()
	r, p := usersPipeline(t, usersFile(stackWithPool, replica.URL)) //nolint:bodyclose // only a type argument
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Services: map[string]service{"users": {Pipeline: p}}})
	require.NoError(t, err)

	address := replica.Listener.Addr().String()
	for want, file := range map[string][]byte{
		"line 4: pipelines.users[0].standard.pool.endpoints[0].name is not a base URL": usersFile(stackWithPool, address),
		"line 5: pipelines.users[1].balancer.endpoints[0].name is not a base URL":      usersFile(twoBalancers, address),
		"name has a user":     usersFile(stackWithPool, "http://ann:secret@"+address),
		"gives users no pool": usersFile("standard: {}"),
	} {
		err := r.Load(t.Context(), file)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")

		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://users/ann", nil)
		require.NoError(t, err)
		resp, err := transport.RoundTrip(req)
		require.NoError(t, err, want)
		require.NoError(t, resp.Body.Close())
	}
	assert.NoError(t, r.Load(t.Context(), usersFile(twoBalancers, replica.URL)), "an outer pool's names are not URLs")
}

func TestAPoolWhoseNamesTheProgramReadsMayBeReloaded(t *testing.T) {
	r, _ := usersPipeline(t, usersFile(stackWithPool, "eu")) //nolint:bodyclose // only a type argument
	assert.NoError(t, r.Load(t.Context(), usersFile(stackWithPool, "us")))
}
