// Package check collects what is wrong with a set of options, so that every
// strategy words it alike and a config file can point at the key.
package check

import (
	"errors"
	"fmt"
	"reflect"
	"time"
)

// MaxDuration bounds delays and periods. A larger value is nearly always a
// mistaken unit.
const MaxDuration = 24 * time.Hour

// FieldError is one invalid field.
type FieldError struct {
	// Field is the Go name, with dots between nested fields.
	Field string
	// Reason follows the name in a sentence: "is 0: must be at least 1".
	Reason string
}

// Error gives the field and the reason.
func (e *FieldError) Error() string { return e.Field + " " + e.Reason }

// Problems is a list of invalid fields. The zero value is empty.
type Problems struct{ errs []error }

// Addf records that field is invalid.
func (p *Problems) Addf(field, format string, args ...any) {
	p.errs = append(p.errs, &FieldError{Field: field, Reason: fmt.Sprintf(format, args...)})
}

// AtLeast requires n >= least.
func (p *Problems) AtLeast(field string, n, least int) {
	if n < least {
		p.Addf(field, "is %d: must be at least %d", n, least)
	}
}

// Delay requires d to be from 0 to [MaxDuration].
func (p *Problems) Delay(field string, d time.Duration) {
	if d < 0 || d > MaxDuration {
		p.Addf(field, "is %v: must be from 0 to 24h", d)
	}
}

// Cap is [Problems.Delay] for the cap on another field. Unless it is 0, it must not be below that.
func (p *Problems) Cap(field string, d time.Duration, baseField string, base time.Duration) {
	p.Delay(field, d)
	if d > 0 && d < base {
		p.Addf(field, "is %v: must be 0 or at least %s, %v", d, baseField, base)
	}
}

// Period requires d to be above 0 and at most [MaxDuration].
func (p *Problems) Period(field string, d time.Duration) {
	if d <= 0 || d > MaxDuration {
		p.Addf(field, "is %v: must be above 0 and at most 24h", d)
	}
}

// Ratio requires x to be from 0 to 1.
func (p *Problems) Ratio(field string, x float64) {
	if !(x >= 0 && x <= 1) {
		p.Addf(field, "is %v: must be from 0 to 1", x)
	}
}

// Nested adds the problems in err, which are those of the value in field.
func (p *Problems) Nested(field string, err error) {
	for _, err := range Split(err) {
		if inner, ok := errors.AsType[*FieldError](err); ok {
			p.Addf(field+"."+inner.Field, "%s", inner.Reason)
		} else {
			p.errs = append(p.errs, fmt.Errorf("%s: %w", field, err))
		}
	}
}

// NotNegative requires d >= 0.
func (p *Problems) NotNegative(field string, d time.Duration) {
	if d < 0 {
		p.Addf(field, "is %v: must not be negative", d)
	}
}

// NoneNil requires that no item of list is nil, as [IsNil] tells it.
func NoneNil[T any](p *Problems, field string, list []T) {
	for i, item := range list {
		if IsNil(item) {
			p.Addf(fmt.Sprintf("%s[%d]", field, i), "is nil")
		}
	}
}

// Err joins the problems, and is nil if there are none.
func (p *Problems) Err() error { return errors.Join(p.errs...) }

// Split undoes [errors.Join], at any depth. Any other error stays whole.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	many, ok := err.(interface{ Unwrap() []error })
	// fmt.Errorf with two %w also unwraps to a list, but has words of its own.
	if !ok || len(many.Unwrap()) == 0 || errors.Join(many.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	var errs []error
	for _, e := range many.Unwrap() {
		errs = append(errs, Split(e)...)
	}
	return errs
}

// IsNil also finds a nil pointer or function inside an interface.
func IsNil(x any) bool {
	v := reflect.ValueOf(x)
	return x == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}
