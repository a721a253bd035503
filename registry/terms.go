package registry

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/check"
)

var (
	goName    = regexp.MustCompile(`\b[A-Z]\w*`)
	fileTerms = strings.NewReplacer("is nil", "is missing", "use Circuit", "leave circuits out", "the State Success", `"state: success"`)
)

// invalid rewrites a strategy's validation error with the file's keys and lines. Its options have type t.
func (d *decoder) invalid(p place, t reflect.Type, err error) {
	field, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "Limiter: "), " ")
	if e, ok := errors.AsType[*check.FieldError](err); ok {
		field, cause = e.Field, e.Reason
	}
	// A limiter's options stand beside those of its strategy.
	field = strings.TrimSuffix(strings.TrimPrefix(field, "Limiter."), ":")

	trail, siblings, found := d.keys.follow(p, t, field, d.lines)
	if slices.ContainsFunc(trail, func(at place) bool { return d.rejected[at.path] }) {
		return // It has been reported, and what was checked is only the default.
	}
	if !found {
		d.failf(p, "is invalid: %v", err)
		return
	}
	cause = goName.ReplaceAllStringFunc(cause, func(word string) string {
		if slices.ContainsFunc(siblings, func(k key) bool { return k.Name == word }) {
			return snake(word)
		}
		return word
	})
	at := trail[len(trail)-1]
	d.failf(at, "%s", fileTerms.Replace(cause))
	delete(d.rejected, at.path) // A key can break two rules.
}

// follow finds the key of a Go field, such as "Budget.MaxKeys", in the options of type t at p. It
// returns the place of each key on the way, and the keys beside the last. A key that is not in
// lines has the line of its parent.
func (c keyCache) follow(p place, t reflect.Type, field string, lines map[string]int) (trail []place, siblings []key, found bool) {
	for part := range strings.SplitSeq(field, ".") {
		name, index, indexed := strings.Cut(part, "[")
		siblings = c.within(t)
		i := slices.IndexFunc(siblings, func(k key) bool { return k.Name == name })
		if i < 0 {
			return trail, nil, false
		}
		t, p.path = siblings[i].Type, p.path+"."+siblings[i].name
		if indexed {
			p.path += "[" + index
		}
		p.line = cmp.Or(lines[p.path], p.line)
		trail = append(trail, p)
	}
	return trail, siblings, true
}

// within lists the keys of the struct that t is, points to or lists.
func (c keyCache) within(t reflect.Type) []key {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	return c.of(t)
}
