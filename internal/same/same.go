// Package same compares values of any type.
package same

import (
	"math"
	"reflect"
)

// Value reports whether a is a copy of b. It is like ==, which would panic on
// a slice, a map or a function, and would find a NaN unlike itself. It follows no
// pointer: two responses that look alike are still two.
func Value[T any](a, b T) bool {
	if any(a) == nil || any(b) == nil || reflect.TypeOf(a).Kind() == reflect.Pointer {
		return any(a) == any(b) // This is the usual case, and allocates nothing.
	}
	return equal(reflect.ValueOf(new(a)).Elem(), reflect.ValueOf(new(b)).Elem())
}

// equal compares two values of one type.
func equal(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return a.Elem().Type() == b.Elem().Type() && equal(a.Elem(), b.Elem())
	case reflect.Struct:
		return sameParts(a, b, a.NumField(), reflect.Value.Field)
	case reflect.Array:
		return sameParts(a, b, a.Len(), reflect.Value.Index)
	case reflect.Slice, reflect.Map, reflect.Func:
		// A shortened slice is the same buffer. Closures of one function cannot be
		// told apart, and a leak is safer than a result that was released.
		return a.Pointer() == b.Pointer()
	case reflect.Float32, reflect.Float64:
		return sameFloat(a.Float(), b.Float())
	case reflect.Complex64, reflect.Complex128:
		x, y := a.Complex(), b.Complex()
		return sameFloat(real(x), real(y)) && sameFloat(imag(x), imag(y))
	default:
		return a.Equal(b)
	}
}

func sameParts(a, b reflect.Value, n int, part func(reflect.Value, int) reflect.Value) bool {
	for i := range n {
		if !equal(part(a, i), part(b, i)) {
			return false
		}
	}
	return true
}

func sameFloat(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) }
