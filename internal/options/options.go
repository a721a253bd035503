// Package options reads a struct of options for a snapshot, and finds those that have no effect.
// A pipeline warns of these, and a registry refuses a file that writes one.
package options

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/telemetry"
)

// Settings lists the numbers, durations, choices and flags that are set in the struct opts, each after
// prefix. A function is only said to be set. Text and other values are left out, as they may be secret.
func Settings(prefix string, opts any) (list []inspect.Setting) {
	for f, v := range reflect.ValueOf(opts).Fields() {
		switch {
		case !f.IsExported() || v.IsZero() || f.Name == "ShouldHandle": // Strategies fill that one in.
		case v.Kind() == reflect.Func:
			list = append(list, inspect.Setting{Name: prefix + f.Name, Value: "a function"})
		case v.CanInt() || v.CanFloat() || v.Kind() == reflect.Bool:
			list = append(list, inspect.Setting{Name: prefix + f.Name, Value: fmt.Sprint(v)})
		}
	}
	return list
}

// needs lists the fields of which one must be on for the given field to have an effect.
func needs(field string) []string {
	switch field {
	case "MaxKeys":
		return []string{"Key"}
	case "MaxStale":
		return []string{"TTL"}
	case "StaleAfterLifetime":
		return []string{"Lifetime"}
	case "SoftTimeout", "MaxBackoff", "OnStale":
		return []string{"MaxStale"}
	case "RefreshTimeout":
		return []string{"MaxRefreshes"}
	case "MaxTenants":
		return []string{"Tenant"}
	case "MaxWait", "OverloadWait":
		return []string{"MaxQueue"}
	case "ConsecutiveDuration", "MaxConsecutiveFailures":
		return []string{"ConsecutiveFailures"}
	case "MinimumThroughput", "SamplingDuration", "SamplingCalls":
		return []string{"FailureRatio", "SlowCallRatio"}
	}
	return nil
}

// alsoServes returns a field that gives the given one an effect even without those that it needs, or "".
func alsoServes(field string) string {
	switch field {
	case "MaxStale":
		return "Lifetime"
	case "RefreshTimeout":
		return "SoftTimeout"
	}
	return ""
}

// Lacks returns the fields of v that field depends on, if all are zero, and otherwise nil. A zero that the user
// chose for a feature's only switch counts as set, so the feature can be turned off without deleting its options.
func Lacks(v reflect.Value, field string, chosen func(field string) bool) []string {
	if other := v.FieldByName(alsoServes(field)); other.IsValid() && !other.IsZero() {
		return nil
	}
	others := slices.DeleteFunc(needs(field), func(name string) bool { return !v.FieldByName(name).IsValid() })
	isOn := func(name string) bool { return !v.FieldByName(name).IsZero() }
	if len(others) == 0 || len(others) == 1 && chosen(others[0]) || slices.ContainsFunc(others, isOn) {
		return nil
	}
	return others
}

// ReplacedBy returns the field of v that is set and takes the place of the given one, or "".
func ReplacedBy(v reflect.Value, field string) string {
	if field == "SamplingDuration" && !v.FieldByName("SamplingCalls").IsZero() {
		return "SamplingCalls"
	}
	return ""
}

// Unused warns of each field of opts that is set to other than its default, and lacks what it needs or is replaced.
func Unused[O any](prefix string, opts, defaults O) (list []inspect.Warning) {
	v, usual := reflect.ValueOf(opts), reflect.ValueOf(defaults)
	for f, value := range v.Fields() {
		if value.IsZero() || value.Comparable() && value.Equal(usual.FieldByIndex(f.Index)) {
			continue
		}
		if others := Lacks(v, f.Name, func(string) bool { return false }); others != nil {
			list = append(list, inspect.Warning{Field: prefix + f.Name, Cause: "has no effect without " + strings.Join(others, " or ")})
		} else if other := ReplacedBy(v, f.Name); other != "" {
			list = append(list, Warnf(prefix+f.Name, "has no effect, as %s replaces it", other))
		}
	}
	return list
}

// DelayIsCapped reports whether a retry's MaxDelay leaves its Delay with no effect.
func DelayIsCapped(delay, maxDelay time.Duration) bool { return maxDelay > 0 && delay > maxDelay }

// Warnf returns a warning of field, or with an empty field, of the whole layer.
func Warnf(field, format string, args ...any) inspect.Warning {
	return inspect.Warning{Field: field, Cause: fmt.Sprintf(format, args...)}
}

// Event returns the event that reports w.
func Event(w inspect.Warning) telemetry.Event {
	return telemetry.Event{
		Name: telemetry.OnWarning, Class: telemetry.ClassDetail, Severity: telemetry.Warning, Reason: w.String(),
		Attrs: []slog.Attr{slog.String("warning.message", w.String())},
	}
}

// ShownKey returns key in a form that JSON and exporters keep. One that is not UTF-8, as the hash at
// the end of a long key is not, has the escapes of a Go string.
func ShownKey(key string) string {
	if utf8.ValidString(key) {
		return key
	}
	quoted := strconv.Quote(key)
	return quoted[1 : len(quoted)-1]
}

// SameBounds serves as the Bounds of a layer that adds no calls and no time.
func SameBounds(_ inspect.Place, inner inspect.Bounds) inspect.Bounds { return inner }

// Queued returns inner with the wait in a queue of maxQueue calls added. A maxWait of 0 is no limit.
func Queued(inner inspect.Bounds, maxQueue int, maxWait time.Duration) inspect.Bounds {
	if maxQueue == 0 {
		return inner
	}
	if maxWait == 0 {
		inner.Time = 0
	}
	return inner.Wait(maxWait)
}
