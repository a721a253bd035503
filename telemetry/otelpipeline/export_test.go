package otelpipeline

// Cached returns the number of attribute sets that l keeps.
func (l *Listener) Cached() int { return int(l.metrics.cache.size.Load()) }

// Watched returns the number of readers that l keeps, and whether the meter
// provider holds a callback of l's.
func (l *Listener) Watched() (readers int, registered bool) {
	l.gauges.registering.Lock()
	defer l.gauges.registering.Unlock()
	return l.gauges.sources.len(), len(l.gauges.registrations) > 0
}
