package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	maxEntries = 20
	maxStored  = 512
	// For textLifetime, repeats of an event reuse its reason and error, so that a flood copies no text.
	textLifetime = time.Second
)

// entry is an event and its repeats, as text.
type entry struct {
	subject
	reason, err          string
	ofProbe              bool
	count                int64
	first, last, written time.Time
}

// subject is what the repeats of an event have in common.
type subject struct {
	key, name string
	class     telemetry.Class
	gaveUp    string // Why a call was not retried says what became of it, so unlike reasons are not merged.
	source    telemetry.Source
}

func newEntry(e *telemetry.Event, now time.Time) entry {
	// Copy each text, or a substring would keep its whole parent in memory.
	keep := func(text string) string { return strings.Clone(clip(text)) }
	source := telemetry.Source{Pipeline: keep(e.Source.Pipeline), Instance: keep(e.Source.Instance), Strategy: keep(e.Source.Strategy)}
	return entry{
		subject: subject{key: keep(e.Key), name: keep(e.Name), class: e.Class, gaveUp: keep(whyGaveUp(e)), source: source},
		reason:  keep(e.Reason), err: keep(errorText(e.Err)),
		count: 1, first: now, last: now, written: now,
	}
}

func whyGaveUp(e *telemetry.Event) string {
	if e.Class == telemetry.ClassGaveUp {
		return e.Reason
	}
	return ""
}

func errorText(err error) (text string) {
	if err == nil {
		return ""
	}
	defer func() {
		if recover() != nil { // It may be a nil pointer.
			text = "the error's Error method panicked"
		}
	}()
	return err.Error()
}

// clip cuts text to maxStored bytes. It cuts between words, since half of a secret may not be recognized.
func clip(text string) string {
	if len(text) <= maxStored {
		return text
	}
	return text[:strings.LastIndexAny(text[:maxStored-len(hidden)], " \t\n?")+1] + hidden
}

// entryLog is the latest entries of one sort, the oldest first.
type entryLog []entry

// countRepeat counts e if the log has an entry for it whose text is recent, and reports whether it did.
func (l entryLog) countRepeat(e *telemetry.Event, now time.Time) bool {
	i := l.index(subject{key: e.Key, name: e.Name, class: e.Class, gaveUp: whyGaveUp(e), source: e.Source})
	if i < 0 || now.Sub(l[i].written) >= textLifetime {
		return false
	}
	l[i].count++
	l[i].last = now
	return true
}

func (l entryLog) index(s subject) int {
	for i := len(l) - 1; i >= 0; i-- {
		if l[i].subject == s {
			return i
		}
	}
	return -1
}

// add merges e with the entry of its subject, unless that is from before the window of the charts.
func (l *entryLog) add(e entry) {
	i := l.index(e.subject)
	if i >= 0 && e.last.Sub((*l)[i].last) >= window {
		i = -1
	}
	l.replace(i, e)
}

// addChange merges e only if it repeats the latest entry of its key, so that changes stay in order. A circuit's
// probes and their failures take turns for as long as an outage lasts, so those are merged across each other.
func (l *entryLog) addChange(e entry) {
	e.ofProbe = e.name == breaker.OnCircuitHalfOpened
	for i, old := range slices.Backward(*l) {
		if old.source != e.source || old.key != e.key {
			continue
		}
		e.ofProbe = e.ofProbe || e.name == breaker.OnCircuitOpened && old.name == breaker.OnCircuitHalfOpened
		bothProbes := e.ofProbe && old.ofProbe
		if old.subject == e.subject && (bothProbes || old.reason == e.reason && old.err == e.err) {
			l.replace(i, e)
			return
		}
		if !bothProbes {
			break
		}
	}
	l.replace(-1, e)
}

// replace puts e last, in place of entry i, whose count it takes over. If i is -1, e is new.
func (l *entryLog) replace(i int, e entry) {
	switch {
	case i >= 0:
		e.count, e.first = e.count+(*l)[i].count, (*l)[i].first
		*l = slices.Delete(*l, i, i+1)
	case len(*l) == maxEntries:
		*l = slices.Delete(*l, 0, 1)
	}
	*l = append(*l, e)
}

func (l entryLog) latestFirst() []entry {
	list := slices.Clone(l)
	slices.Reverse(list)
	slices.SortStableFunc(list, func(a, b entry) int { return b.last.Compare(a.last) })
	return list
}
