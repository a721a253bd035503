package registry

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/predicate"
)

var update = flag.Bool("update", false, "rewrite schema.json")

type object = map[string]any

// reference has the meaning of each key in docs/config.md, by section.
type reference map[string]map[string]string

// sharedKeys is the section with the keys that later ones only list, after "Shared:".
const sharedKeys = "Shared keys"

func readReference(t *testing.T) reference {
	page, err := os.ReadFile("../docs/config.md")
	require.NoError(t, err)
	var (
		row    = regexp.MustCompile("(?m)^\\| `(\\w+)` \\|[^|]*\\| (.+) \\|$")
		shared = regexp.MustCompile(`(?m)^Shared: [^.]+`)
		name   = regexp.MustCompile("`(\\w+)`")
	)
	ref, kinds := reference{}, builtinKinds()
	for section := range strings.SplitSeq(string(page), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		ref[title] = map[string]string{}
		if _, ok := kinds[title]; ok {
			ref[title]["name"] = ref[sharedKeys]["name"]
		}
		for _, m := range name.FindAllStringSubmatch(shared.FindString(section), -1) {
			ref[title][m[1]] = ref[sharedKeys][m[1]]
		}
		for _, m := range row.FindAllStringSubmatch(section, -1) {
			ref[title][m[1]] = m[2]
		}
	}
	return ref
}

// schema describes a value of type typ, whose keys are in the given section.
func (ref reference) schema(t *testing.T, section string, f form, typ reflect.Type) object {
	switch f {
	case formFunc:
		switch {
		case typ.ConvertibleTo(reflect.TypeFor[predicate.Predicate[any]]()):
			return object{"$ref": "#/definitions/predicate"}
		case typ.ConvertibleTo(reflect.TypeFor[func(context.Context) string]()):
			return object{"$ref": "#/definitions/key"}
		}
		return object{"type": "string"}
	case formHeaders:
		return object{"$ref": "#/definitions/headers"}
	case formPointer:
		return ref.schema(t, section, formOf(typ.Elem()), typ.Elem())
	case formText, formError, formUnmarshaler:
		return object{"type": "string"}
	case formBool:
		return object{"type": "boolean"}
	case formInteger:
		return object{"type": "integer"}
	case formRetries:
		return object{"anyOf": []object{{"type": "integer"}, {"const": "unlimited"}}}
	case formNumber:
		return object{"type": "number"}
	case formDuration:
		return object{"$ref": "#/definitions/duration"}
	case formChoice:
		return object{"enum": strings.Fields(strings.Trim(fmt.Sprint(choicesOf(typ)), "[]"))}
	case formList:
		return object{"type": "array", "items": ref.schema(t, section, formOf(typ.Elem()), typ.Elem())}
	case formPart:
		s := ref.schema(t, section, formOptions, typ.Elem())
		s["type"] = []string{"object", "boolean"}
		return s
	}
	require.Equal(t, formOptions, f, "the schema has no words for %v", typ)
	switch section { // These parts have the keys of a strategy.
	case "adaptive":
		section = "adaptive_limiter"
	case "requests", "tokens":
		section = "rate_limiter"
	case "concurrency":
		section = "concurrency_limiter"
	case "pool":
		section = "balancer"
	case "circuits":
		section = sharedKeys
	}
	properties := object{}
	for _, k := range keysOf(typ) {
		s := ref.schema(t, k.name, k.form, k.Type)
		s["description"], properties[k.name] = ref[section][k.name], s
		assert.NotEmpty(t, s["description"], "docs/config.md lacks %s under %s", k.name, section)
	}
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

func TestSchemaAndReferenceHaveEveryKey(t *testing.T) {
	ref, kinds := readReference(t), object{}
	for name, k := range builtinKinds() {
		section := strings.TrimSuffix(name, "_worker") // That preset has the keys of the standard stack.
		s := ref.schema(t, section, formOptions, k.defaults.Type())
		kinds[name] = s
		assert.ElementsMatch(t, slices.Collect(maps.Keys(s["properties"].(object))), slices.Collect(maps.Keys(ref[section])), name)
	}
	entry := func(section string, typ reflect.Type) object {
		s := ref.schema(t, section, formOptions, typ)
		if section == "server" {
			s["properties"].(object)["routes"] = object{"type": "object", "additionalProperties": ref.schema(t, "routes", formOptions, reflect.TypeFor[routeOptions]())}
		}
		assert.ElementsMatch(t, slices.Collect(maps.Keys(s["properties"].(object))), slices.Collect(maps.Keys(ref[section])), section)
		return s
	}
	text := object{"type": "string"}
	nameOr := func(properties object) object {
		return object{"type": []string{"string", "object"}, "properties": properties, "additionalProperties": false}
	}
	want, err := json.MarshalIndent(object{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "Holdfast pipelines, version 1",
		"type": "object", "required": []string{"version"}, "additionalProperties": false,
		"anyOf": []object{{"required": []string{"pipelines"}}, {"required": []string{"clients"}}, {"required": []string{"server"}}},
		"properties": object{
			"$schema": object{"type": "string"}, "version": object{"const": 1},
			"definitions": object{"description": "Not read. A place for YAML anchors."},
			"clients":     object{"type": "object", "additionalProperties": entry("clients", reflect.TypeFor[Client]())},
			"server":      entry("server", reflect.TypeFor[Server]()),
			"holds":       object{"type": "array", "items": entry("holds", reflect.TypeFor[hold]())},
			"pipelines": object{"type": "object", "additionalProperties": object{
				"description": "Strategies, outermost first.",
				"type":        "array", "maxItems": maxStrategies, "items": object{"$ref": "#/definitions/strategy"},
			}},
		},
		"definitions": object{
			"duration": object{"type": "string", "pattern": `^\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$`},
			"key":      nameOr(object{"header": text}),
			"predicate": nameOr(object{
				"statuses": object{"type": "array", "items": object{"type": []string{"integer", "string"}}}, "codes": object{"type": "array", "items": text},
			}),
			"headers": object{"type": "object", "additionalProperties": object{
				"type": []string{"string", "number", "boolean", "array", "object"}, "maxItems": 0,
				"properties": object{"env": text, "prefix": text}, "required": []string{"env"}, "additionalProperties": false,
			}},
			"strategy": object{
				"type": "object", "minProperties": 1, "maxProperties": 1, "properties": kinds,
				"additionalProperties": object{"type": "object", "description": "A strategy that code registers."},
			},
		},
	}, "", "  ")
	require.NoError(t, err)
	want = append(want, '\n')
	if *update {
		require.NoError(t, os.WriteFile("schema.json", want, 0o644))
	}
	got, err := os.ReadFile("schema.json")
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got), "schema.json is stale: go test ./registry -update")
}

func TestEveryOptionButSharedStateHasAKey(t *testing.T) {
	keyless := map[string]bool{}
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		keys := keysOf(typ)
		for _, f := range reflect.VisibleFields(typ) {
			if !f.Anonymous && !slices.ContainsFunc(keys, func(k key) bool { return k.Name == f.Name }) {
				keyless[f.Name+" "+f.Type.String()] = true
			}
		}
		for _, k := range keys {
			if k.form == formPart || k.form == formList {
				walk(k.Type.Elem())
			}
		}
	}
	for _, k := range builtinKinds() {
		walk(k.defaults.Type())
	}
	assert.ElementsMatch(t, []string{
		"Budget *budget.Budget", "Circuit *breaker.Circuit", "Circuits *breaker.Circuits",
		"Limiter limiter.Limiter", "Switch *chaos.Switch", "Unbudgeted struct {}", "Pool *balancer.Pool", "NoBreaker struct {}",
		"Store *cache.Store",
	}, slices.Collect(maps.Keys(keyless)))
}
