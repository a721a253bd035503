package registry

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

const (
	// maxStrategies bounds the depth of a call's stack.
	maxStrategies = 100
	// These bound the memory of a load, since a few bytes of a file make kilobytes of state.
	maxPipelines   = 10_000
	maxWeight      = 6_000 // of all strategies
	standardWeight = 3     // It takes about the memory of that many limiters.
)

// plan is a parsed file, of which nothing has been built.
type plan struct {
	pipelines map[string][]step // nil if the file did not get as far as listing them
	at        place
	faulty    map[string]bool // the pipelines that have a problem
	queries   map[query]time.Duration
	sections
}

// step is one strategy of a pipeline.
type step struct {
	id          identity
	name        string // empty unless the file gives one
	kind        kind
	options     reflect.Value
	at          place  // without its node, which would keep the document alive
	keyFromCode bool   // Its key is a function that the program registers.
	meaning     string // what it has written that a cached value depends on
	written            // until it has been validated

	// These are set when it is built.
	built       pipeline.Strategy[any]
	prepared    any // what a built-in kind has prepared
	state       state
	customState any
	ratesTokens bool // It is a rate limiter with a cost.
}

// written is what the parser has seen of one strategy's keys, by their paths.
type written struct {
	lines    map[string]int
	rejected map[string]bool
}

// identity matches a strategy with its counterpart in the previous file.
type identity struct{ kind, name string }

func (d *decoder) file(data []byte) (p plan) {
	root, ok := d.root(data)
	if !ok {
		return p
	}
	members, ok := d.members(root, "a mapping with version and pipelines")
	if !ok {
		return p
	}
	find := func(name, hint string) (place, bool) {
		if i := slices.IndexFunc(members, func(m place) bool { return m.name == name }); i >= 0 {
			return members[i], true
		}
		d.failf(place{path: name, line: root.line}, "is missing: %s", hint)
		return place{}, false
	}
	if v, ok := find("version", `write "version: 1"`); ok && !d.version(v) {
		return p // the other keys may mean something else
	}
	names := []string{"version", "pipelines", "clients", "server", "holds", "definitions", "$schema"}
	for _, m := range members {
		if !slices.Contains(names, m.name) {
			d.failf(m, "is unknown: %s", known(names))
		} else if m.name == "$schema" && !m.is("!!str") {
			d.mustBe(m, "text")
		}
	}
	p.faulty, p.at = make(map[string]bool), place{path: "pipelines", line: root.line}
	hasSections := p.read(d, members)
	if hasSections && !slices.ContainsFunc(members, func(m place) bool { return m.name == "pipelines" }) {
		p.pipelines = map[string][]step{}
		return p
	}
	p.at, ok = find("pipelines", "list them by name")
	if !ok {
		return p
	}
	if members, ok := d.members(p.at, "a mapping of names to lists of strategies"); ok {
		p.pipelines = d.pipelines(p.at, members, p.faulty)
	}
	p.at.Node = nil // It would keep the document alive while the pipelines are built.
	p.queries = queriesOf(p.pipelines)
	if len(p.queries) > maxQueries {
		d.failf(p.at, "resolves %d names: the limit is %d", len(p.queries), maxQueries)
	}
	return p
}

func (d *decoder) version(p place) bool {
	switch n, whole := wholeNumber(p); {
	case whole && n == "1":
		return true
	case p.is("!!str") && p.Value == "1":
		d.mustBe(p, "the number 1"+removeQuotes)
	default:
		d.mustBe(p, "1, the only version that this program reads")
	}
	return false
}

// pipelines reads the members of p, or returns nil if they pass a limit.
func (d *decoder) pipelines(p place, members []place, faulty map[string]bool) map[string][]step {
	if len(members) > maxPipelines {
		d.failf(p, "has %d pipelines: the limit is %d", len(members), maxPipelines)
		return nil
	}
	all := make(map[string][]step)
	for _, m := range members {
		before := len(d.problems)
		all[m.name] = d.pipeline(m)
		if d.weight > maxWeight {
			d.failf(m, "takes the file past the limit of %d strategies, in which a standard stack counts as %d", maxWeight, standardWeight)
			return nil
		}
		faulty[m.name] = d.foundSince(before)
	}
	return all
}

// foundSince reports whether there may be more problems than before. Past the limit, they go uncounted.
func (d *decoder) foundSince(before int) bool { return len(d.problems) > min(before, maxProblems) }

func (d *decoder) pipeline(p place) []step {
	if d.coded[p.name] != nil {
		d.failf(p, "is built in code, so the file cannot set it")
	}
	items, _ := d.items(p, "a list of strategies, or [] for none")
	if len(items) > maxStrategies {
		d.failf(p, "has %d strategies: the limit is %d", len(items), maxStrategies)
		return nil
	}
	var steps []step
	names := make(map[string]int)
	for _, item := range items {
		s, ok := d.strategy(item, names)
		if !ok {
			continue
		}
		if strings.HasPrefix(s.id.kind, "standard") && !s.kind.isCustom() {
			d.weight += standardWeight
		} else {
			d.weight++
		}
		// Matching them by position would hand one's state to the other when a third is inserted.
		twin := slices.IndexFunc(steps, func(other step) bool { return other.id == s.id && (other.name == "" || s.name == "") })
		if twin >= 0 && s.kind.stateful {
			d.failf(s.at, "needs a name of its own, so that a reload can tell its state from that of the one on line %d", steps[twin].at.line)
		}
		steps = append(steps, s)
	}
	return steps
}

// strategy reads and checks one item. Names has the lines of the names so far.
func (d *decoder) strategy(item place, names map[string]int) (s step, ok bool) {
	const want = `one kind of strategy with its options, such as "retry: {}"`
	members, ok := d.members(item, want)
	if !ok {
		return s, false
	}
	if len(members) != 1 {
		d.failf(item, "has %d keys: must be %s; indent the options under the kind", len(members), want)
		return s, false
	}
	p := members[0]
	var isStandIn bool
	s.kind, ok = d.kinds[p.name]
	if !ok {
		s.kind, isStandIn = d.standInKind(p)
	}
	if !ok && !isStandIn {
		d.failf(p, "is an unknown strategy: %s", known(slices.Sorted(maps.Keys(d.kinds))))
		return s, false
	}
	options := "a mapping of options, or {} for the defaults"
	if p.name == "timeout" && !s.kind.isCustom() {
		options = "a mapping of options, such as {timeout: 5s}"
	}
	members, ok = d.members(p, options)
	if !ok {
		return s, false
	}

	s.written = d.beginKeys()
	d.custom, s.at = s.kind.isCustom(), place{path: p.path, line: p.line}
	s.options = reflect.New(s.kind.defaults.Type()).Elem()
	s.options.Set(s.kind.defaults)
	if i := slices.IndexFunc(members, func(m place) bool { return m.name == "name" }); i >= 0 {
		m := members[i]
		d.value(m, formText, reflect.ValueOf(&s.name).Elem())
		if first, taken := names[s.name]; taken && s.name != "" {
			d.failf(m, "is %s, as is that of the strategy on line %d", quote(s.name), first)
		}
		names[s.name] = item.line
		// Every strategy has a name, whether or not its options do.
		if d.rejected[m.path] || !slices.ContainsFunc(d.keys.of(s.options.Type()), func(k key) bool { return k.name == "name" }) {
			members = slices.Delete(members, i, i+1)
		}
	}
	if !isStandIn {
		d.options(members, s.options)
	}
	s.keyFromCode = slices.ContainsFunc(members, func(m place) bool { return m.name == "key" && m.is("!!str") && builtinFuncs()[m.Value] == nil })
	s.meaning = meaningOf(p.name, members)
	if d.review != nil {
		d.review.lines[s.at.path] = d.lines
	}
	s.id = identity{kind: p.name, name: cmp.Or(s.name, p.name)}
	return s, true
}

// beginKeys starts the record of the keys of one strategy or entry.
func (d *decoder) beginKeys() written {
	d.lines, d.rejected, d.custom = make(map[string]int), make(map[string]bool), false
	return written{d.lines, d.rejected}
}
