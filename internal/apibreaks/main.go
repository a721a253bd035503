// Apibreaks fails for each incompatible change that the changelog's Unreleased section does not name.
// Its arguments are the changelog's path and a module's. It reads that module's apidiff report from standard input.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"regexp"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apibreaks CHANGELOG MODULE <REPORT")
	}
	changelog, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	report, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	if list := missing(string(changelog), os.Args[2], string(report)); len(list) > 0 {
		log.Fatalf("The Unreleased section of %s must name these:\n%s", os.Args[1], strings.Join(list, "\n"))
	}
}

// missing returns a line for each incompatible change in report that changelog does not name.
func missing(changelog, module, report string) (list []string) {
	unreleased := between(changelog, "\n## Unreleased", "\n## ")
	isNamed := func(name string) bool { return strings.Contains(unreleased, "`"+name+"`") }
	for line := range strings.Lines(between(report, "Incompatible changes:\n", "Compatible changes:\n")) {
		subject, change, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "- ")), ": ")
		name := nameOf(module, subject)
		parts := strings.Split(name, ".")
		if owner := strings.Join(parts[:min(len(parts), 2)], "."); !isNamed(name) && !isNamed(owner) {
			list = append(list, fmt.Sprintf("`%s`: %s", name, change))
		}
	}
	return list
}

// between returns the text after start and before the next end, or "" if there is no start.
func between(text, start, end string) string {
	_, text, _ = strings.Cut(text, start)
	text, _, _ = strings.Cut(text, end)
	return text
}

// decoration matches type parameters, the marks of a pointer receiver, and ", method set of T".
var decoration = regexp.MustCompile(`\[[^\]]*\]|[(*)]|, method set of .*`)

// nameOf turns apidiff's "./strategy/retry.(*Options[T]).Validate" into "retry.Options.Validate",
// and its "package example.com/m/retry" into "retry".
func nameOf(module, subject string) string {
	subject = decoration.ReplaceAllString(subject, "")
	if !strings.Contains(subject, "/") { // Apidiff leaves out the package at the module's root.
		subject = module + "." + subject
	}
	return path.Base(subject)
}
