package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const module = "example.com/m/top"

func unreleased(text string) string {
	return "# Changelog\n\n## Unreleased\n\n### Removed names\n\n" + text + "\n\n## 9107a1d\n\n`retry.Old`\n"
}

func TestABreakNeedsItsNameOrThatOfItsType(t *testing.T) {
	for subject, names := range map[string][]string{
		"./strategy/retry.Old":                            {"retry.Old"},
		"./strategy/retry.Options.Delay":                  {"retry.Options.Delay", "retry.Options"},
		"./strategy/retry.Options[T].Validate":            {"retry.Options.Validate", "retry.Options"},
		"./strategy/retry.(*Table[K, V]).Get":             {"retry.Table.Get", "retry.Table"},
		"./strategy/retry.Inner.Get, method set of *Wide": {"retry.Inner.Get", "retry.Inner"},
		"(*Limiter).Pause":                                {"top.Limiter.Pause", "top.Limiter"},
		"package example.com/m/top/strategy/gone":         {"gone"},
	} {
		report := "Incompatible changes:\n- " + subject + ": removed\nCompatible changes:\n- ./clock.New: added\n"
		for _, name := range names {
			assert.Empty(t, missing(unreleased("Drop `"+name+"`."), module, report), name)
		}
		// A package that remains covers nothing. Nor does a longer name, plain text or an older release.
		others := "`retry`, `top`, `" + names[0] + "er`, `" + names[0] + ".Member`, " + names[0]
		assert.Equal(t, []string{"`" + names[0] + "`: removed"}, missing(unreleased(others), module, report))
	}
}

func TestEveryUnnamedBreakIsListed(t *testing.T) {
	const report = "Incompatible changes:\n- ./a.A: removed\n- ./a.B: removed\n- ./a.C: changed from func(x/y.Z) to func()\n"
	assert.Equal(t, []string{"`a.A`: removed", "`a.C`: changed from func(x/y.Z) to func()"}, missing(unreleased("`a.B`"), module, report))
	assert.Len(t, missing("# Changelog\n\n## 9107a1d\n\n`a.B`\n", module, report), 3)
}

func TestCompatibleChangesNeedNoEntry(t *testing.T) {
	assert.Empty(t, missing("", module, ""))
	assert.Empty(t, missing("", module, "Compatible changes:\n- ./a.A: added\n"))
}
