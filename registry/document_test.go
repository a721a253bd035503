package registry_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
)

func TestAnyJSONLoadsAndKeepsItsLines(t *testing.T) {
	long := strings.Repeat("a", 2000)
	for name, c := range map[string]struct{ key, want string }{
		"a surrogate pair":      {`"\ud83d\ude80"`, "🚀"},
		"an escaped backslash":  {`"\\ud83d"`, `\ud83d`},
		"an escaped slash":      {`"a\/b"`, "a/b"},
		"tabs":                  {"\t\"a\"\t", "a"},
		"a long key":            {`"` + long + `"`, long},
		"control characters":    {"\"a\x7f\u0080\"", "a\x7f\u0080"},
		"Unicode's line breaks": {"\"a\u0085\u2028b\"", "a\u0085\u2028b"},
		"YAML's merge key":      {`"<<"`, "<<"},
	} {
		t.Run(name, func(t *testing.T) {
			r, top := newRegistry(t, pipeline.Options{}), "{\"version\"\r\n: 1, \"pipelines\": {\n"+c.key+": []"
			require.NoError(t, r.Load(t.Context(), []byte(top+"}}")))
			assert.Equal(t, []string{c.want}, r.Names())
			assert.Equal(t, []string{"line 5: pipelines.p is empty: must be a list of strategies, or [] for none"}, problems(t, r, top+",\n\n\"p\": null}}"))
		})
	}
}

func TestAFileOfTooManyValuesIsRefusedBeforeItTakesMuchMemory(t *testing.T) {
	r := newRegistry(t, pipeline.Options{})
	units := []string{":,", "a,", "0,", "[],", ",", "? ", `""`, `" "`, "&a ", "!\u0085", "a:\n", "- #\n"}
	if testing.Short() {
		units = units[:2]
	}
	for _, unit := range units {
		text := "[" + strings.Repeat(unit, (1<<20-3)/len(unit)) + "0]"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := problems(t, r, text)
		runtime.ReadMemStats(&after)
		assert.Contains(t, got[0], "the limit of", "%q", unit)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20), "%q", unit)
	}
}

func TestAFileNearTheLimitOfValuesLoads(t *testing.T) {
	if testing.Short() {
		t.Skip("parses 200,000 values")
	}
	for _, values := range []string{
		strings.Repeat(`  - {name: "http://10.0.0.1:80", tier: 1}`+"\n", 19_900),
		"  {" + strings.Repeat(`"a": "b", `, 49_900) + "}",
	} {
		assert.NoError(t, newRegistry(t, pipeline.Options{}).Load(t.Context(), []byte("version: 1\npipelines: {}\ndefinitions:\n"+values)))
	}
}
