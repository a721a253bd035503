package waitable_test

import (
	"encoding/json"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

// literals lets a test write ~ for the backquotes of a path.
func literals(path string) string { return strings.ReplaceAll(path, "~", "`") }

func TestAnErrorAnywhereInAPathIsNoMatch(t *testing.T) {
	out := json.RawMessage(`{"tasks":[{"failures":["disk"]},{}],"one":[{}]}`)
	for _, path := range []string{
		"!(tasks[?length(failures) > ~0~].failures[])",
		"!(length(gone)[])",
		"!(sort(gone)[?a])",
		"!(merge(gone).*)",
		"!(sort(gone)[*])",
		"!(sort(gone)[1:])",
		"!(gone.length(@))",
		"!(tasks[::0][])",
		"!(max_by(one, &gone))",
		"!(min_by(one, &length(gone)))",
		"!(sort_by(one, &gone)[0])",
	} {
		err := holds(t, literals(path), out)
		assert.Equal(t, "retry", verdict(err), path)
		assert.ErrorAs(t, err, new(*waitable.PathError), path)
	}
}

func TestPathsMeanWhatTheSpecificationSays(t *testing.T) {
	out := json.RawMessage(`{"text":"abc","list":[{"a":1},null,[2]],"map":{"z":"1","y":"22","x":"333"}}`)
	for _, path := range []string{
		"avg(~[]~) == ~null~",
		`length('\\') == ~1~`,
		"text[:2] == ~null~",
		"gone.[a] == ~null~ && (gone | [a]) == ~null~ && (gone | {a: a}) == ~null~",
		"list[*].[a] == ~[[1], [null]]~",
		"gone.not_null(@, 'x') == 'x'",
		`contains(list, ~{"a":1}~) && contains(list, ~[2]~) && !contains(list, ~[3]~)`,
		"(map.*.length(@)) == ~[3, 2, 1]~ && text.* == ~null~",
		"keys(map) == ['x', 'y', 'z'] && values(map) == ['333', '22', '1']",
		"to_number('NaN') == ~null~ && to_number('Infinity') == ~null~ && to_number('1e3') == ~1000~",
		`to_string(['<']) == '["<"]'`,
	} {
		assert.NoError(t, holds(t, literals(path), out), path)
	}
}

func TestWhatIsNilInGoEqualsNull(t *testing.T) {
	type output struct {
		Blob []byte
		IP   net.IP
		List []string
		Map  map[string]int
	}
	for _, name := range []string{"Blob", "IP", "List", "Map"} {
		present := literals(name + " != ~null~ || not_null(" + name + ", 'none') != 'none'")
		assert.Equal(t, "retry", verdict(holds(t, present, output{})), name)
		require.NoError(t, holds(t, present, output{[]byte{}, net.IP{}, []string{}, map[string]int{}}), name)
	}
	assert.NoError(t, holds(t, literals("length(List) == ~0~ && List == ~[]~ && Map == ~{}~"), output{}), "and is still empty")
}
