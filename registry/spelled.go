package registry

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/holdfast/holdfast/internal/httpname"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

// spelledOut sets the function v from a mapping, if p is one and v is a predicate or a key function.
func (d *decoder) spelledOut(p place, v reflect.Value) bool {
	if p.Kind != yaml.MappingNode {
		return false
	}
	var f any
	switch t := v.Type(); {
	case t.ConvertibleTo(reflect.TypeFor[predicate.Predicate[any]]()):
		usual := v.Convert(reflect.TypeFor[predicate.Predicate[any]]()).Interface().(predicate.Predicate[any])
		switch {
		case p.name == "matcher": // A waiter's acceptor matches only what it lists.
			usual = func(predicate.Arguments[any]) bool { return false }
		case usual == nil:
			usual = handledOr(loop.OrFailures[any](nil))
		}
		f = d.failureList(p).or(usual)
	case t.ConvertibleTo(reflect.TypeFor[func(context.Context) string]()):
		f = d.headerKey(p)
	default:
		return false
	}
	v.Set(reflect.ValueOf(f).Convert(v.Type()))
	return true
}

// failureList is the HTTP statuses and gRPC codes that a predicate matches. A list that is nil has no say.
type failureList struct {
	statuses [][2]int // each the first and the last of a range
	codes    []string
}

var grpcCodes = []string{
	"CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED",
	"FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
}

const leastStatus, greatestStatus = 100, 599

func (d *decoder) failureList(p place) (l failureList) {
	members, _ := d.members(p, "")
	if len(members) == 0 {
		d.failf(p, "is empty: list statuses or codes")
	}
	for _, m := range members {
		switch m.name {
		case "statuses":
			l.statuses = listOf(d, m, statusRange, "a status from 100 to 599, or a range such as 500-599 or 5xx")
		case "codes":
			l.codes = listOf(d, m, grpcCode, "one of "+strings.Join(grpcCodes, ", "))
		default:
			d.failf(m, "is unknown: %s", known([]string{"statuses", "codes"}))
		}
	}
	return l
}

// listOf reads a list of scalars, and never returns nil.
func listOf[T any](d *decoder, p place, parse func(string) (T, bool), want string) []T {
	items, _ := d.items(p, "a list")
	list := []T{}
	for _, item := range items {
		if v, ok := parse(item.Value); ok && item.Kind == yaml.ScalarNode {
			list = append(list, v)
		} else {
			d.mustBe(item, want)
		}
	}
	return list
}

func statusRange(text string) (r [2]int, ok bool) {
	if class, ok := strings.CutSuffix(strings.ToLower(text), "xx"); ok {
		text = class + "00-" + class + "99"
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	r[0], _ = strconv.Atoi(strings.TrimSpace(first))
	r[1], _ = strconv.Atoi(strings.TrimSpace(last))
	return r, leastStatus <= r[0] && r[0] <= r[1] && r[1] <= greatestStatus
}

// grpcCode also reads Envoy's spelling, as in "deadline-exceeded".
func grpcCode(text string) (string, bool) {
	code := strings.ToUpper(strings.ReplaceAll(text, "-", "_"))
	return code, slices.Contains(grpcCodes, code)
}

// or returns the predicate that leaves to usual what l has no say in, such as a refused connection.
func (l failureList) or(usual predicate.Predicate[any]) predicate.Predicate[any] {
	return func(a predicate.Arguments[any]) bool {
		if resp, _ := a.Outcome.Value.(*http.Response); resp != nil && a.Outcome.Err == nil && l.statuses != nil {
			return slices.ContainsFunc(l.statuses, func(r [2]int) bool { return r[0] <= resp.StatusCode && resp.StatusCode <= r[1] })
		}
		if codeOf := HandlingOf(a.Context).Code; codeOf != nil && a.Outcome.Err != nil && l.codes != nil {
			if code := codeOf(a.Outcome.Err); code != "" {
				return slices.Contains(l.codes, code)
			}
		}
		return usual(a)
	}
}

// headerKey reads a key function that gives a header of the request. Its keys are shown as fingerprints. For a credential
// the fingerprint is the key itself, since a strategy may store its keys elsewhere, as in Redis.
func (d *decoder) headerKey(p place) func(context.Context) string {
	var o struct{ Header string }
	members, _ := d.members(p, "")
	d.options(members, reflect.ValueOf(&o).Elem())
	if !isHeaderName(o.Header) && !d.rejected[p.path+".header"] {
		d.failf(p, `names no header: write one such as "{header: X-Tenant}"`)
	}
	secret := httpname.IsCredential(o.Header)
	return func(ctx context.Context) (value string) {
		if header := HandlingOf(pipeline.From(ctx)).Header; header != nil {
			value = header(ctx, o.Header)
		}
		if secret {
			return redact.Fingerprint(value)
		}
		pipeline.KeyFromRequest(ctx)
		return value
	}
}
