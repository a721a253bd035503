package waitable

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/jmespath-community/go-jmespath/pkg/functions"
	"github.com/jmespath-community/go-jmespath/pkg/interpreter"
)

// Only [rewrite] calls these functions.
const (
	equals   = "=="
	wildcard = "*"
)

var (
	// library has the functions that a path may call.
	library = newLibrary()
	caller  = interpreter.NewFunctionCaller(append(slices.Collect(maps.Values(library)),
		functions.FunctionEntry{Name: equals, Handler: func(args []any) (any, error) { return equal(args[0], args[1]), nil }},
		functions.FunctionEntry{Name: wildcard, Handler: values},
	)...)
)

// newLibrary picks the functions of the specification out of those of go-jmespath, and
// replaces the ones that stray from it. The types of the arguments are checked before a
// handler runs.
func newLibrary() map[string]functions.FunctionEntry {
	picked := make(map[string]functions.FunctionEntry)
	for _, f := range functions.GetDefaultFunctions() {
		switch f.Name {
		case "abs", "avg", "ceil", "ends_with", "floor", "join", "length", "map", "max", "merge", "min",
			"reverse", "sort", "starts_with", "sum", "to_array", "type":
		case "contains":
			f.Handler = contains
		case "keys":
			f.Handler = keys
		case "values":
			f.Handler = values
		case "not_null":
			f.Handler = notNull
		case "to_string":
			f.Handler = toString
		case "to_number":
			f.Handler = finite(f.Handler)
		case "sort_by", "max_by", "min_by":
			f.Handler = byKey(f.Handler)
		default:
			continue
		}
		picked[f.Name] = f
	}
	return picked
}

// absent reports whether v is null, or a nil slice or map. Go has that one value both
// for a member that a service left out and for an empty one, so it passes for either.
func absent(v any) bool {
	switch v := v.(type) {
	case []any:
		return v == nil
	case map[string]any:
		return v == nil
	}
	return v == nil
}

func equal(a, b any) bool {
	if a == nil || b == nil {
		return absent(a) && absent(b)
	}
	switch a := a.(type) {
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, equal)
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, equal)
	}
	return a == b
}

func contains(args []any) (any, error) {
	if text, ok := args[0].(string); ok {
		part, ok := args[1].(string)
		return ok && strings.Contains(text, part), nil
	}
	return slices.ContainsFunc(args[0].([]any), func(element any) bool { return equal(element, args[1]) }), nil
}

func keys(args []any) (any, error) {
	return inKeyOrder(args[0], func(key string, _ any) any { return key }), nil
}

func values(args []any) (any, error) {
	return inKeyOrder(args[0], func(_ string, value any) any { return value }), nil
}

// inKeyOrder lists the members of an object, and is null for anything else. In the
// random order of a map, "keys(a) != keys(b)" could be true of equal objects.
func inKeyOrder(v any, pick func(key string, value any) any) any {
	object, ok := v.(map[string]any)
	if !ok {
		return nil
	}
	list := make([]any, 0, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		list = append(list, pick(key, object[key]))
	}
	return list
}

func notNull(args []any) (any, error) {
	if i := slices.IndexFunc(args, func(v any) bool { return !absent(v) }); i >= 0 {
		return args[i], nil
	}
	return nil, nil
}

// toString leaves <, > and & as they are, where [json.Marshal] would escape them.
func toString(args []any) (any, error) {
	if text, ok := args[0].(string); ok {
		return text, nil
	}
	var text strings.Builder
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	err := e.Encode(args[0])
	return strings.TrimSuffix(text.String(), "\n"), err
}

// finite keeps to_number from reading the words "NaN" and "Infinity" as numbers.
func finite(toNumber functions.JpFunction) functions.JpFunction {
	return func(args []any) (any, error) {
		result, err := toNumber(args)
		if f, ok := result.(float64); ok && (math.IsNaN(f) || math.IsInf(f, 0)) {
			result = nil
		}
		return result, err
	}
}

// byKey gives f a copy of its array, since sort_by would sort a shared literal or input
// in place. It also checks the key of a lone element, which f does not look at.
func byKey(f functions.JpFunction) functions.JpFunction {
	return func(args []any) (any, error) {
		list, keyOf := args[0].([]any), args[1].(functions.ExpRef)
		if len(list) == 1 {
			switch key, err := keyOf(list[0]); key.(type) {
			case string, float64:
			default:
				return nil, cmp.Or(err, errArgument)
			}
		}
		return f([]any{append([]any{}, list...), keyOf})
	}
}
