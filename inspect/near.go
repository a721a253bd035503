package inspect

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxNear = 5
	// maxCompared bounds the work of a search among many long keys.
	maxCompared = 256
)

// nearest returns the keys that are most like key.
func nearest(key string, keys []string) []string {
	type candidate struct {
		key      string
		distance int
	}
	typed := comparedPart(key)
	list := make([]candidate, len(keys))
	for i, k := range keys {
		list[i] = candidate{k, distance(typed, comparedPart(k))}
	}
	slices.SortFunc(list, func(a, b candidate) int { return cmp.Or(a.distance-b.distance, cmp.Compare(a.key, b.key)) })
	list = slices.Compact(list)
	near := make([]string, min(len(list), maxNear))
	for i := range near {
		near[i] = list[i].key
	}
	return near
}

func comparedPart(key string) string { return strings.ToLower(key[:min(len(key), maxCompared)]) }

// distance is the cost of the edits that turn typed into key. Adding to either end costs little, since
// the usual slip is to leave out a scheme or a port.
func distance(typed, key string) int {
	const atEnd, inside = 1, 16
	row := make([]int, len(key)+1)
	for j := range row {
		row[j] = j * atEnd
	}
	for i := range len(typed) {
		diagonal, insert := row[0], inside
		row[0] += inside
		if i == len(typed)-1 {
			insert = atEnd
		}
		for j := range len(key) {
			replace := diagonal
			if typed[i] != key[j] {
				replace += inside
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j+1]+inside, row[j]+insert)
		}
	}
	return row[len(key)]
}
