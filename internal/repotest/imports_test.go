package repotest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tiers ranks the folders. A package belongs to the longest entry that holds it,
// and imports only from that entry and from lower tiers. Internal packages rank
// with the highest thing that they import.
var tiers = map[string]int{
	"clock": 0, "outcome": 0, "priority": 0, "randomizer": 0,
	"telemetry": 1, // names errors by the kinds in outcome
	"inspect":   2, // has gauges
	"pipeline":  3,
	"predicate": 4,
	"strategy":  5, "telemetry/otelpipeline": 5, "pipeline/pipelinetest": 5,
	"adapter/protocol": 6, "batch": 6,
	"adapter": 7, "registry": 7,
	"simulate": 8, "admin": 8,
	"bench": 9, "examples": 9, "cmd": 9, "adapter/resilientgrpc/holdfastgrpc": 9,
}

func TestRetryLinksClockworkAndNoOtherModule(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./pipeline", "./strategy/retry")
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = root, &stderr
	sources(t) // go test caches a result until a file that this process read has changed
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())

	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	assert.ElementsMatch(t, []string{module, "github.com/jonboulle/clockwork"}, modules)
}

func TestLibraryImportsNeitherTheSDKNorUnsafe(t *testing.T) {
	for _, s := range sources(t) {
		if s.isTest() || !s.inRootModule() {
			continue
		}
		for _, imported := range s.imports() {
			if imported == "unsafe" || within(imported, "go.opentelemetry.io/otel/sdk") {
				t.Errorf("%s imports %s", s.path, imported)
			}
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	graph := make(map[string][]string)
	for _, s := range sources(t) {
		if s.isTest() {
			continue
		}
		edges := graph[s.dir()]
		for _, imported := range s.imports() {
			if dir, ok := strings.CutPrefix(imported, module+"/"); ok {
				edges = append(edges, dir)
			}
		}
		graph[s.dir()] = edges
	}
	require.Contains(t, graph["strategy/retry"], "pipeline")

	for from := range graph {
		if from == "." || isInternal(from) {
			continue
		}
		require.NotEmpty(t, entry(from), "give %s a tier", from)
		for _, to := range publicImports(graph, from) {
			if entry(to) != entry(from) {
				assert.Less(t, tiers[entry(to)], tiers[entry(from)], "%s must not depend on %s", from, to)
			}
		}
	}
}

func (s source) imports() []string {
	var list []string
	for _, spec := range s.syntax.Imports {
		list = append(list, strings.Trim(spec.Path.Value, `"`))
	}
	return list
}

// publicImports returns what dir imports, directly or by way of internal packages.
func publicImports(graph map[string][]string, dir string) []string {
	var list []string
	for _, to := range graph[dir] {
		if isInternal(to) {
			list = append(list, publicImports(graph, to)...)
		} else {
			list = append(list, to)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(list)))
}

// entry returns the longest key of tiers that holds dir.
func entry(dir string) string {
	var longest string
	for key := range tiers {
		if within(dir, key) && len(key) > len(longest) {
			longest = key
		}
	}
	return longest
}
