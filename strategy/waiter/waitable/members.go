package waitable

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// member is a struct field, and its key in the converted object.
type member struct {
	key   string
	index []int
}

// field is a struct field that a path can reach.
type field struct {
	spellings [3]string // JSON tag, name, and name in lower case: the first wins a clash
	index     []int
	promotes  bool // its own fields stand for it, unless a path names it
}

// spell gives each field of t the key that a path with these names uses for it.
// Giving each all its spellings would make "*", keys and length count it thrice.
func spell(t reflect.Type, names map[string]bool) []member {
	fields := fieldsOf(t)
	var members []member
	taken := make(map[string]bool)
	keyed := make([]bool, len(fields))
	add := func(i int, key string) {
		if key != "" && !taken[key] {
			taken[key], keyed[i] = true, true
			members = append(members, member{key, fields[i].index})
		}
	}
	for rank := range len(field{}.spellings) {
		for i, f := range fields {
			if names[f.spellings[rank]] {
				add(i, f.spellings[rank])
			}
		}
	}
	for i, f := range fields {
		if !keyed[i] && !f.promotes {
			add(i, cmp.Or(f.spellings[0], f.spellings[1]))
		}
	}
	return members
}

// fieldsOf follows encoding/json in what it skips and what it promotes.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	var closed []int // an embedded struct whose fields are not promoted; they follow it
	for _, f := range reflect.VisibleFields(t) {
		if closed != nil && len(f.Index) > len(closed) && slices.Equal(f.Index[:len(closed)], closed) {
			continue
		}
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		if name != "" {
			closed = f.Index
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		if tag != "-" && (f.IsExported() || embedded && name != "") {
			fields = append(fields, field{[3]string{name, f.Name, lowerFirst(f.Name)}, f.Index, embedded && name == ""})
		}
	}
	// The outermost of two fields with one spelling wins.
	slices.SortStableFunc(fields, func(a, b field) int { return cmp.Compare(len(a.index), len(b.index)) })
	return fields
}

// unionMember recognizes a union as smithy-go generates it: an interface U that
// contains a *UMemberName, whose Value is the member Name.
func unionMember(v reflect.Value) (name string, value reflect.Value, ok bool) {
	held := reflect.Indirect(v.Elem())
	if v.Type().NumMethod() == 0 || held.Kind() != reflect.Struct {
		return "", value, false
	}
	name, ok = strings.CutPrefix(held.Type().Name(), v.Type().Name()+"Member")
	if f, found := held.Type().FieldByName("Value"); ok && name != "" && found && len(f.Index) == 1 {
		return name, held.Field(f.Index[0]), true
	}
	return "", value, false
}

func lowerFirst(name string) string {
	first, size := utf8.DecodeRuneInString(name)
	return string(unicode.ToLower(first)) + name[size:]
}
