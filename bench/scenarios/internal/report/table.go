// Package report writes measurements into Markdown pages.
package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Table returns a Markdown table that also lines up in a terminal. Each row has
// as many cells as the header.
func Table(header []string, rows ...[]string) string {
	widths := make([]int, len(header))
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	line := func(row []string) {
		for i, cell := range row {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	line(header)
	for _, width := range widths {
		b.WriteString("|" + strings.Repeat("-", width+2))
	}
	b.WriteString("|\n")
	for _, row := range rows {
		line(row)
	}
	return b.String()
}

// Select returns the header of a [Table] and the rows whose first cells are the names, in backquotes.
func Select(table string, names ...string) (string, error) {
	lines := slices.Collect(strings.Lines(table))
	kept := slices.Clone(lines[:2])
	for _, name := range names {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "| `"+name+"` ") })
		if i < 0 {
			return "", fmt.Errorf("report: no row is named %s", name)
		}
		kept = append(kept, lines[i])
	}
	return strings.Join(kept, ""), nil
}

// Replace returns page with text between the markers <!-- begin name --> and <!-- end name -->.
func Replace(page, name, text string) (string, error) {
	begin, end := "<!-- begin "+name+" -->", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("report: no %s followed by %s", begin, end)
	}
	return before + begin + "\n\n" + text + "\n" + end + after, nil
}
