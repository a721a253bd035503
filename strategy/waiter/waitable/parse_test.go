package waitable_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

const succeeds = `{"state":"success","matcher":{"success":true}}`

func TestParseNamesTheAcceptorAndTheCause(t *testing.T) {
	second := func(acceptor string) string { return waiterJSON(succeeds, acceptor) }
	path := func(text string) string { return second(on("retry", output(text, "stringEquals", "x"))) }
	with := func(keys string) string { return `{"acceptors":[` + succeeds + `],` + keys + `}` }
	for _, c := range []struct{ json, want string }{
		{``, "invalid JSON at byte 0"},
		{`{} {}`, "invalid JSON"},
		{strings.Repeat("[", 20_000), "exceeded max depth"},
		{`[]`, "found a JSON array: must be an object"},
		{`null`, "no success acceptor"},
		{`{"acceptors":{}}`, "acceptors is a JSON object: must be an array"},
		{waiterJSON(on("failure", `"success":false`)), "no success acceptor"},
		{waiterJSON(slices.Repeat([]string{succeeds}, 257)...), "257 entries: must have at most 256"},
		{with(`"documentation":"` + strings.Repeat("x", 1<<20) + `"`), "must be at most 1048576"},
		{with(`"minDelay":0`), "minDelay is 0: must be at least 1"},
		{with(`"minDelay":9,"maxDelay":8`), "maxDelay is 8: must be at least minDelay, 9"},
		{with(`"minDelay":121`), "maxDelay is 120: must be at least minDelay, 121"},
		{with(`"minDelay":1.5`), "minDelay is a JSON number 1.5: must be a 32-bit integer"},
		{with(`"maxDelay":99999999999`), "must be a 32-bit integer"},
		{second(`null`), `acceptors[1]: state is ""`},
		{second(on("done", `"success":true`)), `acceptors[1]: state is "done": must be success, failure or retry`},
		{second(on("retry", `"status":200`)), "acceptors[1]: matcher must have one of"},
		{second(on("retry", `"success":true,"errorType":"E"`)), "acceptors[1]: matcher has success and errorType"},
		{second(on("retry", `"success":"true"`)), "acceptors[1]: matcher.success is a JSON string: must be true or false"},
		{second(on("retry", `"errorType":"example#"`)), "acceptors[1]: matcher.errorType: the error's name is missing"},
		{second(on("retry", `"output":{"path":"a","comparator":"stringEquals"}`)), "matcher.output: expected is missing"},
		{second(on("retry", `"output":{"expected":true}`)), "matcher.output.expected is a JSON bool: must be a string"},
		{second(on("retry", output("a", "equals", "x"))), `acceptors[1]: matcher.output: comparator is "equals"`},
		{second(on("retry", output("a", "booleanEquals", "yes"))), `expected is "yes": must be "true" or "false"`},
		{second(`{"state":"retry","matcher":{"success":true},"message":"a"}`), "acceptors[1]: message is set on a retry acceptor"},
		{second(`{"state":"failure","matcher":{"success":true},"message":"a["}`), `acceptors[1]: message "a[" does not compile`},
		{path(""), "path is missing"},
		{path("a["), `acceptors[1]: matcher.output: path "a[" does not compile`},
		{path("a\u0080"), "does not compile"},
		{path("a || size(b)"), "unknown function size"},
		{path("length(a, b)"), "wrong number of arguments to length: got 2, want 1"},
		{path("(size)(b)"), "unknown function size"},
		{path("'size'(b)"), "function name"},
		{path("pad_left(a, `1000000000`)"), "unknown function pad_left"},
		{path("a[:::]"), "Too many colons"},
		{path("run-state == 'up'"), "a name with a hyphen"},
		{path("a = 'up'"), "compares with =="},
		{path("$.a"), "has no $"},
		{path("let $x = a in $x"), "has no $"},
		{path("!not_null(&a)"), "& may only start"},
		{path("not_null( )"), "got 0, want 1"},
		{path(strings.Repeat("(", 5000)), "path is 5000 bytes: must be at most 4096"},
		{path("@" + strings.Repeat("|[@,@][]", 40)), "could copy its data"},
		{path("@" + strings.Repeat("|map(&`[1,2]`,@)[]", 40)), "could copy its data"},
		{path("@" + strings.Repeat("|to_string([@])", 40)), "could copy its data"},
	} {
		_, err := waitable.Parse([]byte(c.json))
		require.ErrorContains(t, err, c.want, "%.200s", c.json)
	}
}

func TestParseReportsEveryBadAcceptor(t *testing.T) {
	_, err := waitable.Parse([]byte(waiterJSON(on("sucess", `"success":true`), on("retry", ``)))) //nolint:misspell // On purpose.
	require.ErrorContains(t, err, "acceptors[0]")
	require.ErrorContains(t, err, "acceptors[1]")
	assert.NotContains(t, err.Error(), "no success acceptor")
}

func TestOptionsCarryTheDelaysWithJitterAndNoBound(t *testing.T) {
	for keys, want := range map[string][2]time.Duration{
		`"description":"unknown"`:     {2 * time.Second, 2 * time.Minute},
		`"minDelay":30,"maxDelay":30`: {30 * time.Second, 30 * time.Second},
	} {
		def, err := waitable.Parse([]byte(`{"acceptors":[` + succeeds + `],` + keys + `}`))
		require.NoError(t, err)
		opts, err := waitable.Options[int](def, nil)
		require.NoError(t, err)
		assert.Equal(t, want, [2]time.Duration{opts.MinDelay, opts.MaxDelay})
		assert.True(t, opts.UseJitter)
		require.ErrorContains(t, opts.Validate(), "MaxWait")
	}
}

func TestOptionsRefuseTheZeroDefinition(t *testing.T) {
	_, err := waitable.Options[int](waitable.Definition{}, nil)
	require.ErrorContains(t, err, "Definition is empty")
}
