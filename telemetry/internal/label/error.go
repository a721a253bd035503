package label

import (
	"context"
	"fmt"
	"go/token"
	"reflect"
	"strings"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/outcome"
)

// Values of error.type that stand for many Go types.
const (
	Canceled = "canceled"
	Timeout  = "timeout"
	Rejected = "rejected"
)

// IsOwn reports whether name is a value of error.type that Holdfast defines.
// Alerts depend on these, so no limit may drop them.
func IsOwn(name string) bool {
	switch name {
	case Canceled, Timeout, Rejected, "panic", "budget_exhausted", "wait_failed", "wait_attempts_exceeded", "wait_time_exceeded",
		"invalid_file", "drained":
		return true
	}
	return false
}

// module prefixes the import path of every Holdfast package.
var module = strings.TrimSuffix(reflect.TypeFor[outcome.CanceledError]().PkgPath(), "outcome")

// MessageOf returns err's text, as a log or a span may have it. Unlike a call of Error, fmt survives a nil pointer.
func MessageOf(err error) string { return redact.Error(fmt.Sprint(err)) }

// TypeOf returns the value of error.type for err, and "" for nil. It never
// reads the error's text.
//
// A Go type is spelled as semconv.ErrorType spells it. That function is not
// called because a program that only logs must not link OpenTelemetry.
func TypeOf(err error) string {
	if err == nil {
		return ""
	}
	if name := reason(err); name != "" {
		return name
	}
	for isPlumbing(err) {
		inner := cause.Inside(err)
		if len(inner) == 0 || inner[0] == nil {
			break
		}
		err = inner[0]
	}
	t := reflect.TypeOf(err)
	if t.PkgPath() != "" {
		return t.PkgPath() + "." + t.Name()
	}
	return t.String()
}

// reason searches from the outside in, so that what stopped an execution wins
// over the last failure that it wraps. Separate calls of errors.Is could not.
func reason(err error) string {
	if check.IsNil(err) { // the methods of a nil pointer may panic
		return ""
	}
	if named, ok := err.(interface{ ErrorType() string }); ok {
		if name := named.ErrorType(); name != "" {
			return name
		}
	}
	switch {
	case cause.IsItself(err, outcome.ErrRejected):
		return Rejected
	case cause.IsItself(err, context.Canceled):
		return Canceled
	case cause.IsOwnTimeout(err):
		return Timeout
	}
	for _, inner := range cause.Inside(err) {
		if name := reason(inner); name != "" {
			return name
		}
	}
	return ""
}

// isPlumbing reports whether err's type tells a reader nothing, as with the
// results of fmt.Errorf, errors.Join and retry.Permanent.
func isPlumbing(err error) bool {
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	pkg := t.PkgPath()
	return !token.IsExported(t.Name()) && (pkg == "fmt" || pkg == "errors" || strings.HasPrefix(pkg, module))
}
