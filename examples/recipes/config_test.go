package recipes

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/simulate"
)

func TestPipelinesFile(t *testing.T) {
	if testing.Short() {
		t.Skip("simulates 130,000 requests")
	}
	data, err := os.ReadFile("pipelines.yaml")
	require.NoError(t, err)
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	report, err := r.Check(bytes.NewReader(data), registry.CheckOptions{})
	require.NoError(t, err)
	require.Empty(t, report.Warnings)

	world, err := simulate.Scenario("stall")
	require.NoError(t, err)
	result := simulate.Run(t, world, simulate.FromFile("pipelines.yaml", "users"))
	require.False(t, result.Harmed(), result)
}
