package waitable

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"time"
)

// special converts the types whose kind does not say what they mean.
func (c *converter) special(v reflect.Value, depth int) (result any, ok bool, err error) {
	t := v.Type()
	if t.PkgPath() == "" || !v.CanInterface() || embedsNil(v) {
		return nil, false, nil
	}
	if when, ok := timeOf(v); ok {
		return float64(when.Unix()) + float64(when.Nanosecond())/1e9, true, nil
	}
	if !v.CanAddr() { // methods may need a pointer
		copied := reflect.New(t).Elem()
		copied.Set(v)
		v = copied
	}
	switch x := v.Addr().Interface().(type) {
	case *json.Number:
		if *x != "" {
			result, err = x.Float64()
		}
	case *big.Int:
		result, _ = x.Float64()
	case *big.Float:
		result, _ = x.Float64()
	case *big.Rat:
		result, _ = x.Float64()
	case *json.RawMessage:
		return c.document(t, *x, depth)
	case interface{ MarshalSmithyDocument() ([]byte, error) }:
		if data, err := x.MarshalSmithyDocument(); err == nil {
			return c.document(t, data, depth)
		}
		return nil, true, invalid(t)
	case json.Marshaler, encoding.TextMarshaler:
		return c.marshaled(v, depth)
	default:
		return nil, false, nil
	}
	if err != nil {
		return nil, true, invalid(t)
	}
	return result, true, nil
}

// marshaled converts an addressable value that can encode itself.
func (c *converter) marshaled(v reflect.Value, depth int) (result any, ok bool, err error) {
	t := v.Type()
	isStruct := t.Kind() == reflect.Struct
	if isStruct && len(c.membersOf(t)) > 0 {
		return nil, false, nil // its fields are of more use to a path
	}
	if m, ok := reflect.TypeAssert[json.Marshaler](v.Addr()); ok && isStruct {
		if data, err := m.MarshalJSON(); err == nil {
			return c.document(t, data, depth)
		}
	} else if m, ok := reflect.TypeAssert[encoding.TextMarshaler](v.Addr()); !ok {
		return nil, false, nil
	} else if data, err := m.MarshalText(); err == nil {
		return string(data), true, c.spend(len(data) / bytesPerValue)
	}
	if v.IsZero() {
		return nil, true, nil // not set yet, like the result of a running job
	}
	return nil, true, invalid(t)
}

// invalid leaves out the cause, which may quote the value.
func invalid(t reflect.Type) error { return fmt.Errorf("holds an invalid %v", t) }

// timeOf also knows types that are defined as, or only embed, a time.Time.
func timeOf(v reflect.Value) (time.Time, bool) {
	if v.Kind() != reflect.Struct {
		return time.Time{}, false
	}
	if v.NumField() == 1 && v.Type().Field(0).Anonymous && v.Field(0).CanInterface() {
		v = reflect.Indirect(v.Field(0))
	}
	if t := reflect.TypeFor[time.Time](); v.CanConvert(t) {
		return reflect.TypeAssert[time.Time](v.Convert(t))
	}
	return time.Time{}, false
}

func (c *converter) document(t reflect.Type, data []byte, depth int) (result any, ok bool, err error) {
	if err := c.spend(len(data) / bytesPerValue); err != nil || len(data) == 0 {
		return nil, true, err
	}
	if json.Unmarshal(data, &result) != nil {
		return nil, true, invalid(t)
	}
	result, err = c.value(reflect.ValueOf(result), depth) // for the limits
	return result, true, err
}

// embedsNil reports whether a method that v has by promotion could panic. A
// chain of embedded values too long to be other than a cycle counts too.
func embedsNil(v reflect.Value) bool {
	budget := maxDepth
	var reachesNil func(reflect.Value) bool
	reachesNil = func(v reflect.Value) bool {
		budget--
		if budget < 0 {
			return true
		}
		switch v.Kind() {
		case reflect.Pointer, reflect.Interface:
			return v.IsNil() || reachesNil(v.Elem())
		case reflect.Struct:
			for i := range v.NumField() {
				if v.Type().Field(i).Anonymous && reachesNil(v.Field(i)) {
					return true
				}
			}
		}
		return false
	}
	return reachesNil(v)
}
