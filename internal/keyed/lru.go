package keyed

// lru lists the entries that are not in use, so that busy ones cannot hide them from
// a short search. The links are in the entries, since [container/list] would allocate
// at the end of every use.
type lru[V any] struct{ oldest, newest *Entry[V] }

func (l *lru[V]) push(e *Entry[V]) {
	if l.newest == nil {
		l.oldest = e
	} else {
		l.newest.newer = e
	}
	e.older, l.newest = l.newest, e
}

func (l *lru[V]) remove(e *Entry[V]) {
	if e.older == nil {
		l.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		l.newest = e.older
	} else {
		e.newer.older = e.older
	}
	e.older, e.newer = nil, nil
}
