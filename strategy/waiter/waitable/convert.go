package waitable

import (
	"encoding/base64"
	"fmt"
	"io"
	"reflect"
	"strconv"
)

const (
	maxDepth      = 1000 // pointers and interfaces count too
	maxValues     = 1_000_000
	bytesPerValue = 64 // of a blob or a document
)

// Errors of a conversion are worded to follow "the output".
var (
	errTooDeep  = fmt.Errorf("is cyclic, or nested more than %d deep", maxDepth)
	errTooLarge = fmt.Errorf("is cyclic, or holds more than %d values", maxValues)
)

// convert copies value into the types of decoded JSON, the only ones that
// go-jmespath searches rightly. Struct fields are spelled as they are in names.
func convert(value any, names map[string]bool) (any, error) {
	c := converter{names: names, budget: maxValues}
	return c.value(reflect.ValueOf(value), 0)
}

type converter struct {
	names   map[string]bool
	members map[reflect.Type][]member
	// budget stops shared pointers, which can make a shallow value vast.
	budget int
}

func (c *converter) spend(values int) error {
	if values > c.budget {
		return errTooLarge
	}
	c.budget -= values
	return nil
}

func (c *converter) value(v reflect.Value, depth int) (any, error) {
	if depth >= maxDepth {
		return nil, errTooDeep
	}
	depth++
	switch v.Kind() {
	case reflect.Invalid:
		return nil, nil
	case reflect.Interface:
		return c.dynamic(v, depth)
	case reflect.Pointer:
		return c.value(v.Elem(), depth)
	}
	if isBlob(v) && v.IsNil() {
		return nil, nil
	}
	if result, ok, err := c.special(v, depth); ok {
		return result, err
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return v.String(), nil
	case kind == reflect.Bool:
		return v.Bool(), nil
	case v.CanInt():
		return float64(v.Int()), nil
	case v.CanUint():
		return float64(v.Uint()), nil
	case kind == reflect.Float32:
		// Widened directly, 0.1 would not equal the literal 0.1.
		return strconv.ParseFloat(strconv.FormatFloat(v.Float(), 'g', -1, 32), 64)
	case kind == reflect.Float64:
		return v.Float(), nil
	case kind == reflect.Slice || kind == reflect.Array:
		return c.list(v, depth)
	case kind == reflect.Map:
		return c.object(v, depth)
	case kind == reflect.Struct:
		return c.structure(v, depth)
	}
	return nil, nil // a function, channel or complex number
}

// dynamic converts the value in an interface.
func (c *converter) dynamic(v reflect.Value, depth int) (any, error) {
	if v.Type().Implements(reflect.TypeFor[io.Reader]()) {
		return nil, nil // a stream, such as a response body, is not data
	}
	if name, inner, ok := unionMember(v); ok {
		result, err := c.value(inner, depth)
		object := make(map[string]any, 1)
		lower := lowerFirst(name)
		if c.names[lower] {
			object[lower] = result
		}
		if c.names[name] || !c.names[lower] {
			object[name] = result
		}
		return object, err
	}
	return c.value(v.Elem(), depth)
}

func isBlob(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]()
}

func (c *converter) list(v reflect.Value, depth int) (any, error) {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return []any(nil), nil // It stays nil for [absent].
	}
	if isBlob(v) {
		if err := c.spend(v.Len() / bytesPerValue); err != nil {
			return nil, err
		}
		return base64.StdEncoding.EncodeToString(v.Bytes()), nil
	}
	err := c.spend(v.Len())
	if err != nil {
		return nil, err
	}
	list := make([]any, v.Len())
	for i := range list {
		list[i], err = c.value(v.Index(i), depth)
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (c *converter) object(v reflect.Value, depth int) (any, error) {
	if v.IsNil() {
		return map[string]any(nil), nil // It stays nil for [absent].
	}
	if err := c.spend(v.Len()); err != nil {
		return nil, err
	}
	object := make(map[string]any, v.Len())
	for k, element := range v.Seq2() {
		key, err := c.key(k, depth)
		if err != nil {
			return nil, err
		}
		object[key], err = c.value(element, depth)
		if err != nil {
			return nil, err
		}
	}
	return object, nil
}

func (c *converter) key(k reflect.Value, depth int) (string, error) {
	if k.Kind() == reflect.Interface && !k.IsNil() {
		k = k.Elem()
	}
	if k.Kind() == reflect.String {
		return k.String(), nil
	}
	converted, err := c.value(k, depth)
	switch text, ok := converted.(string); {
	case ok || err != nil:
		return text, err
	case k.CanInt():
		return strconv.FormatInt(k.Int(), 10), nil
	case k.CanUint():
		return strconv.FormatUint(k.Uint(), 10), nil
	}
	switch x := converted.(type) {
	case bool:
		return strconv.FormatBool(x), nil
	case float64:
		return strconv.FormatFloat(x, 'f', -1, 64), nil
	}
	return "", fmt.Errorf("holds a map key of type %v, which is not text, a number or a boolean", k.Type())
}

// structure leaves out the members that are null, as a service's JSON does.
func (c *converter) structure(v reflect.Value, depth int) (any, error) {
	members := c.membersOf(v.Type())
	if err := c.spend(len(members)); err != nil {
		return nil, err
	}
	object := make(map[string]any)
	for _, m := range members {
		field, err := v.FieldByIndexErr(m.index)
		if err != nil {
			continue // promoted through a nil pointer
		}
		result, err := c.value(field, depth)
		if err != nil {
			return nil, err
		}
		if result != nil {
			object[m.key] = result
		}
	}
	return object, nil
}

func (c *converter) membersOf(t reflect.Type) []member {
	members, ok := c.members[t]
	if !ok {
		if c.members == nil {
			c.members = make(map[reflect.Type][]member)
		}
		members = spell(t, c.names)
		c.members[t] = members
	}
	return members
}
