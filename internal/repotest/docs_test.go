package repotest

import (
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	fence       = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)[^\n]*\n(.*?)^[ \t]*```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*\S)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestCodeInDocsComesFromGoFiles(t *testing.T) {
	var files []string
	for _, s := range sources(t) {
		files = append(files, squeeze(s.text))
	}
	require.NotEmpty(t, goBlocks(read(t, "README.md")))
	for _, page := range pages(t) {
		for _, block := range goBlocks(read(t, page)) {
			lines := squeeze(block)
			found := slices.ContainsFunc(files, func(file string) bool { return strings.Contains(file, lines) })
			assert.True(t, found, "%s: no Go file has these consecutive lines:\n%s", page, block)
		}
	}
}

func TestRelativeLinksResolve(t *testing.T) {
	anchorsOf := make(map[string][]string)
	for _, page := range pages(t) {
		for _, target := range links(read(t, page)) {
			u, err := url.Parse(target)
			require.NoError(t, err, page)
			if u.IsAbs() {
				continue
			}
			file := page
			if u.Path != "" {
				file = path.Join(path.Dir(page), u.Path)
			}
			if _, err := fs.Stat(repo, file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if u.Fragment != "" && path.Ext(file) == ".md" {
				if anchorsOf[file] == nil {
					anchorsOf[file] = anchors(read(t, file))
				}
				assert.Contains(t, anchorsOf[file], u.Fragment, "%s links to %s", page, target)
			}
		}
	}
}

func TestPagesAreReadAsMarkdown(t *testing.T) {
	const page = "# `Wait`, in short\n[a](a.md#b) `f[T](x)`\n```sh\n# no\n```\n  ```go\n  g[T](y)\n  ```\n"
	assert.Equal(t, []string{"  g[T](y)\n"}, goBlocks(page))
	assert.Equal(t, []string{"a.md#b"}, links(page))
	assert.Equal(t, []string{"wait-in-short"}, anchors(page))
}

func TestOnlyWholeConsecutiveLinesMatch(t *testing.T) {
	file := squeeze("\ta()\r\n\n\tb()\n\t// c()\n\td()")
	assert.Contains(t, file, squeeze("a()\nb()\n"))
	assert.NotContains(t, file, squeeze("b()\nd()\n"))
	assert.NotContains(t, file, squeeze("c()\n"))
}

func pages(t *testing.T) []string {
	t.Helper()
	var list []string
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/guides/*.md"} {
		names, err := fs.Glob(repo, pattern)
		require.NoError(t, err)
		list = append(list, names...)
	}
	return list
}

// squeeze drops indentation and blank lines. Each line that is left stands between newlines.
func squeeze(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			b.WriteString("\n" + line)
		}
	}
	return b.String() + "\n"
}

func goBlocks(page string) []string {
	var list []string
	for _, m := range fence.FindAllStringSubmatch(page, -1) {
		if m[1] == "go" {
			list = append(list, m[2])
		}
	}
	return list
}

func links(page string) []string {
	var list []string
	prose := codeSpan.ReplaceAllString(fence.ReplaceAllString(page, ""), "")
	for _, m := range link.FindAllStringSubmatch(prose, -1) {
		list = append(list, m[1])
	}
	return list
}

// anchors returns the fragments that GitHub gives the page's headings.
func anchors(page string) []string {
	var list []string
	for _, m := range heading.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
		list = append(list, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return list
}
