package report_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/bench/scenarios/internal/report"
)

func ExampleTable() {
	fmt.Print(report.Table([]string{"Client", "Time"}, []string{"a", "≤ 20 µs"}, []string{"the other", "1 s"}))
	// Output:
	// | Client    | Time    |
	// |-----------|---------|
	// | a         | ≤ 20 µs |
	// | the other | 1 s     |
}

func TestReplaceChangesOnlyWhatIsBetweenItsMarkers(t *testing.T) {
	const other = "<!-- begin a -->kept<!-- end a -->\n"
	page := other + "<!-- begin b -->old<!-- end b -->\nafter"
	for range 2 {
		var err error
		page, err = report.Replace(page, "b", "new\n")
		require.NoError(t, err)
		assert.Equal(t, other+"<!-- begin b -->\n\nnew\n\n<!-- end b -->\nafter", page)
	}
}

func TestReplaceNeedsBothMarkersInOrder(t *testing.T) {
	for _, page := range []string{"", "<!-- begin a -->", "<!-- end a -->", "<!-- end a --><!-- begin a -->"} {
		_, err := report.Replace(page, "a", "new")
		assert.ErrorContains(t, err, "<!-- begin a -->", page)
	}
}

func TestSelectKeepsTheNamedRows(t *testing.T) {
	table := report.Table([]string{"Name"}, []string{"`ab`"}, []string{"`a`"})
	got, err := report.Select(table, "a")
	require.NoError(t, err)
	assert.Equal(t, "| Name |\n|------|\n| `a`  |\n", got)
	_, err = report.Select(table, "b")
	assert.EqualError(t, err, "report: no row is named b")
}
