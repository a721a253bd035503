package limiter

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/holdfast/holdfast/internal/check"
)

// rank orders the kinds of limiter for [All].
//
// Limits with keys come first, or the calls that wait for one key could use up a limit that the keys
// share. Within each group rates come first, so that no permit for a call in flight is kept through a
// long wait. An adaptive limit is last, since it would take any wait after it for the dependency's latency.
type rank int

const (
	rankKeyedCalls rank = iota
	rankKeyedCosts
	rankKeyedConcurrency
	rankCalls
	rankCosts
	rankConcurrency
	rankCustom
	rankAdaptive
)

func rateRank(opts RateOptions) rank {
	r := rankCalls
	if opts.Key != nil {
		r = rankKeyedCalls
	}
	if opts.Cost != nil {
		r++
	}
	return r
}

func rankOf(l Limiter) rank {
	switch l := l.(type) {
	case *Rate:
		// Only earmarked tokens can deadlock. A rate that is always wrapped has none, and is
		// asked late so that its calls start soon after they pay.
		if l.earmarks.Load() {
			return l.rank
		}
	case *Concurrency:
		if l.keyed {
			return rankKeyedConcurrency
		}
		return rankConcurrency
	case *Adaptive:
		return rankAdaptive
	}
	return rankCustom
}

// place is a limiter's position in the one order in which every [All] asks.
type place struct {
	of         Limiter // the innermost limiter that is known, which gives the rank
	rank       rank
	inner, own []uintptr // the addresses of the innermost limiter, and of its wrapper
}

// maxWrappers bounds the search for the innermost limiter, since wrappers may form a cycle.
const maxWrappers = 16

// placeOf returns the place of l, which for a wrapper is next to the limiter in its field.
func placeOf(l Limiter) *place {
	v := reflect.ValueOf(l)
	own := addresses(v)
	for range maxWrappers {
		inner, ok := wrapped(v)
		if !ok {
			break
		}
		v = inner
		if v.CanInterface() {
			l = v.Interface().(Limiter)
		}
	}
	return &place{of: l, rank: rankOf(l), inner: addresses(v), own: own}
}

func (p *place) compare(other *place) int {
	if p.rank != other.rank {
		return cmp.Compare(p.rank, other.rank)
	}
	return cmp.Or(slices.Compare(p.inner, other.inner), slices.Compare(p.own, other.own))
}

// wrapped returns the first limiter among the fields of the struct that v is or points to.
func wrapped(v reflect.Value) (reflect.Value, bool) {
	if s := reflect.Indirect(v); s.Kind() == reflect.Struct {
		for _, field := range s.Fields() {
			if !field.Type().Implements(reflect.TypeFor[Limiter]()) {
				continue
			}
			if field.Kind() == reflect.Interface {
				field = field.Elem()
			}
			if reflect.Indirect(field).IsValid() {
				return field, true
			}
		}
	}
	return v, false
}

// addresses tells limiters apart by where their state is. Closures of one function look alike.
func addresses(v reflect.Value) (list []uintptr) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Chan, reflect.Map, reflect.Slice, reflect.Func:
		return []uintptr{v.Pointer()}
	case reflect.Interface:
		return addresses(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			list = append(list, addresses(field)...)
		}
	}
	return list
}

// distinct returns each of limiters once, with the members of an [All] in its place.
func distinct(limiters []Limiter) (list []Limiter) {
	for _, l := range limiters {
		members := []Limiter{l}
		if a, ok := l.(*all); ok {
			members = a.members
		}
		for _, m := range members {
			if !check.IsNil(m) && !slices.ContainsFunc(list, func(other Limiter) bool { return same(m, other) }) {
				list = append(list, m)
			}
		}
	}
	return list
}
