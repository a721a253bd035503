package holdfast_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/telemetry"
)

// byEndpoint gives the values of an instrument, under "" if it names no endpoint.
func byEndpoint(t *testing.T, reader sdkmetric.Reader, name string) map[string]int64 {
	t.Helper()
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	values := map[string]int64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		if m.Name != name {
			continue
		}
		gauge, _ := m.Data.(metricdata.Gauge[int64])
		sum, _ := m.Data.(metricdata.Sum[int64])
		for _, p := range append(gauge.DataPoints, sum.DataPoints...) {
			endpoint, _ := p.Attributes.Value("balancer.endpoint")
			values[endpoint.AsString()] += p.Value
		}
	}
	return values
}

func TestMetricsFollowTheFilesEndpointsAndItsLatestLoad(t *testing.T) {
	const refused = "resilience.registry.refused"
	reader := sdkmetric.NewManualReader()
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	defer otel.SetMeterProvider(noop.NewMeterProvider())
	r := open(t, answering(http.StatusOK), usersAt(`name: "http://a.test"`))
	r.call("GET http://users/")
	assert.Equal(t, map[string]int64{"http://a.test": 1}, byEndpoint(t, reader, telemetry.GaugeEndpointCalls))
	assert.Equal(t, map[string]int64{"": 0}, byEndpoint(t, reader, refused))

	write(t, r.path, "pipelines: 7")
	require.Error(t, r.Registry().LoadFile(t.Context(), r.path))
	assert.Equal(t, map[string]int64{"": 1}, byEndpoint(t, reader, refused))
	assert.Equal(t, map[string]int64{"": 1}, byEndpoint(t, reader, refused), "it lasts")

	r.load(usersAt(`name: "http://a.test"`, `name: "http://b.test", tier: 1`))
	r.call("GET http://users/")
	assert.Equal(t, map[string]int64{"http://a.test": 2, "http://b.test": 0}, byEndpoint(t, reader, telemetry.GaugeEndpointCalls))
	assert.Equal(t, map[string]int64{"": 0}, byEndpoint(t, reader, refused))

	r.load(usersAt(`name: "http://b.test"`))
	assert.Equal(t, map[string]int64{"http://b.test": 1}, byEndpoint(t, reader, telemetry.GaugeEndpointStatus))
}
