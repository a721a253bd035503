package waitable_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

func FuzzParse(f *testing.F) {
	f.Add(model)
	f.Add(waiterJSON(failsWith("list[].a"), on("retry", `"errorType":"a#B"`), succeeds))
	f.Add(waiterJSON(on("success", inputOutput("length(input.list[?a > `1`]) == length(sort_by(output.list, &a))"))))
	f.Fuzz(func(t *testing.T, text string) {
		def, err := waitable.Parse([]byte(text))
		if err != nil {
			def, err = waitable.ParseModel([]byte(text), "JobDone")
		}
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "waitable: "), err)
			return
		}
		data := object{"status": "failed", "list": []any{object{"a": 2}, object{"a": "secret"}}}
		require.Contains(t, []string{"success", "failure", "retry"}, verdict(pollOnce(t, def, data, data, nil)))
	})
}

func matches(t *testing.T, path string, out any) bool {
	t.Helper()
	match, err := waitable.Path[any](path, waitable.BooleanEquals, "true")
	require.NoError(t, err)
	return match(predicate.Arguments[any]{Outcome: outcome.Of(out, nil)})
}

// FuzzPath checks that no path panics, and that each gives one verdict on one output.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{
		"sort_by(a, &b)[0].b == `1`", `contains(a[].to_string(b), '1')`, `{x: "c d", y: 'it\'s ('}.x == 'e'`,
		"!(length(a[?b > `1`]) == `0`) && not_null(z, `true`)", "a\u0080", "keys(@)[0] == 'a'",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		match, err := waitable.Path[any](path, waitable.BooleanEquals, "true")
		if err != nil {
			require.ErrorContains(t, err, "path ")
			return
		}
		data := object{"a": []any{object{"b": 1.0}, object{"b": 2.0}}, "c d": "e"}
		poll := predicate.Arguments[any]{Outcome: outcome.Of[any](data, nil)}
		first := match(poll)
		for range 4 {
			require.Equal(t, first, match(poll))
		}
	})
}

// FuzzConvert dresses decoded JSON in structs and pointers, and checks that a
// path sees the same data either way.
func FuzzConvert(f *testing.F) {
	f.Add(`{"a":[1,"b",true,null,{"c":{}}],"d":[]}`, uint64(0x9e3779b97f4a7c15))
	f.Add(`[[["x"]],1e300]`, uint64(77))
	f.Fuzz(func(t *testing.T, text string, choices uint64) {
		var plain any
		if len(text) > 400 || json.Unmarshal([]byte(text), &plain) != nil {
			t.Skip()
		}
		dressed, bare := dress(plain, &choices)
		require.True(t, matches(t, "a == b && b == a && raw == plain",
			object{"a": dressed, "b": bare, "raw": json.RawMessage(text), "plain": plain}))
	})
}

// dress returns v in Go types of its choosing, and the JSON that they stand for.
func dress(v any, choices *uint64) (dressed, bare any) {
	type name string
	type box struct {
		Boxed []any `json:"boxed"`
	}
	dressed, bare = v, v
	switch v := v.(type) {
	case nil:
		return (*box)(nil), nil
	case string:
		dressed = name(v)
	case []any:
		d, b := []any(nil), []any{}
		for _, element := range v {
			x, y := dress(element, choices)
			d, b = append(d, x), append(b, y)
		}
		dressed, bare = d, b
	case object:
		d, b := map[name]any{}, object{}
		for key, element := range v {
			d[name(key)], b[key] = dress(element, choices)
		}
		dressed, bare = d, b
	}
	choice := *choices % 3
	*choices /= 3
	switch choice {
	case 1:
		pointer := reflect.New(reflect.TypeOf(dressed))
		pointer.Elem().Set(reflect.ValueOf(dressed))
		return pointer.Interface(), bare
	case 2:
		return box{[]any{dressed}}, object{"boxed": []any{bare}}
	}
	return dressed, bare
}
