package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
)

const (
	good     = "version: 1\npipelines:\n  p:\n    - timeout: {timeout: 2s}\n"
	bad      = "version: 1\npipelines:\n  p:\n    - timeout: {timeout: 2}\n"
	misspelt = "version: 1\npipelines:\n  p:\n    - retyr: {}\n"
	custom   = "version: 1\npipelines:\n  p:\n    - redis_limiter: {limit: 5}\n"
)

func Example() {
	config := strings.NewReader(`version: 1
pipelines:
  prices:
    - retry: {delay: 250}
    - breaker: {circuits: {key: host}}
`)
	run([]string{"check", "-"}, config, os.Stdout, os.Stderr)
	// Output:
	// <stdin>:4: error: pipelines.prices[0].retry.delay is 250: must be a duration with a unit, such as 250ms, 2s or 1h30m
	// <stdin>:5: note: pipelines.prices[1].breaker.circuits.key is "host", a function that the program must register
	//
	// checked 1 file: 1 error, 0 warnings, 1 note
}

// inFolder moves the test to a new folder that has the files.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func holdfast(stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(args, strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

func TestExitStatus(t *testing.T) {
	inFolder(t, map[string]string{"good": good, "bad": bad, "misspelt": misspelt, "custom": custom, "-strict": misspelt})
	for args, want := range map[string]int{
		"good":                          0,
		"-":                             0,
		"bad":                           1,
		"bad good":                      1,
		"-json good bad":                1,
		"misspelt":                      0,
		"-strict misspelt":              1,
		"misspelt --strict":             1,
		"good -strict - misspelt":       1,
		"-strict misspelt -strict=0":    0,
		"-strict custom good":           0,
		"good -- -strict":               0,
		"-strict -json -- good -strict": 1,
	} {
		status, stdout, stderr := holdfast(good, strings.Fields("check "+args)...)
		assert.Equal(t, want, status, "%s\n%s", args, stdout)
		assert.Empty(t, stderr, args)
	}
}

func TestHelp(t *testing.T) {
	for _, args := range []string{"-h", "--help", "help", "help check", "check -h", "check file -help"} {
		status, stdout, stderr := holdfast("", strings.Fields(args)...)
		assert.Zero(t, status, args)
		assert.Equal(t, help, stdout, args)
		assert.Empty(t, stderr, args)
	}
}

func TestBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"the command is missing":      nil,
		`"a.yaml" is not a command`:   {"a.yaml"},
		`start with "check"`:          {"-json", "check", "a"},
		"name at least one file":      {"check", "-strict"},
		`not defined: -\x1bc`:         {"check", "a", "-\x1bc"},
		"invalid boolean":             {"check", "-json=maybe", "a"},
		"can be read only once":       {"check", "-", "-"},
		"the name of a file is empty": {"check", ""},
	} {
		status, stdout, stderr := holdfast("", args...)
		assert.Equal(t, 2, status, want)
		assert.Empty(t, stdout, want)
		assert.Contains(t, stderr, want)
		assert.Contains(t, stderr, synopsis)
	}
}

func TestEveryFileIsChecked(t *testing.T) {
	inFolder(t, map[string]string{"good": good, "bad": bad})
	status, stdout, _ := holdfast("", "check", "missing", ".", "bad", "good")
	assert.Equal(t, 1, status)
	for _, want := range []string{
		"missing: error: the file cannot be read: ",
		"\n.: error: the file cannot be read: ",
		"\nbad:4: error: pipelines.p[0].timeout.timeout is 2: ",
		"\npipeline p in good\n  1. timeout: 2s\n",
		"\nchecked 4 files: 3 errors, 0 warnings, 0 notes\n",
	} {
		assert.Contains(t, stdout, want)
	}
}

func TestOddFilesGetTheVerdictOfALoad(t *testing.T) {
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+good)))
	require.NoError(t, err)
	_, clean, _ := holdfast(good, "check", "-")
	for name, text := range map[string]string{
		"empty":            "",
		"huge":             good + strings.Repeat("#", 1<<20),
		"binary":           "\x7fELF\x02\x01\x00\x00\xff",
		"BOM":              "\ufeff" + good,
		"CRLF":             strings.ReplaceAll(good, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"UTF-16, unmarked": string(wide[2:]),
		"JSON":             `{"version": 1, "pipelines": {"p": [{"timeout": {"timeout": "2s"}}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			r, err := registry.New(pipeline.Options{})
			require.NoError(t, err)
			status, stdout, _ := holdfast(text, "check", "-")
			if err = r.Load(t.Context(), []byte(text)); err == nil {
				assert.Zero(t, status)
				assert.Equal(t, clean, stdout)
				return
			}
			var invalid *registry.FileError
			require.ErrorAs(t, err, &invalid)
			assert.Equal(t, 1, status)
			assert.Contains(t, stdout, ": error: "+invalid.Problems[0].Cause)
		})
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	var stdout strings.Builder
	assert.Equal(t, 1, run([]string{"check", "-"}, endless{}, &stdout, io.Discard))
	assert.Contains(t, stdout.String(), "<stdin>: error: the file is larger than the limit")
}

func TestLostOutputIsAFailure(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	var stderr strings.Builder
	assert.Equal(t, 1, run([]string{"check", "-"}, strings.NewReader(good), writer, &stderr))
	assert.Contains(t, stderr.String(), "closed pipe")
}

func TestTextFromTheFileStaysText(t *testing.T) {
	const name = "\x1b[2J\u009b\u202e\U000e0001\r\nforged:1: error: x"
	text := strings.ReplaceAll(`version: 1
pipelines:
  NAME:
    - NAME: {}
    - retry: {name: NAME, on_retry: NAME}
    - retry: {name: b}
    - chaos: {err: NAME}
    - balancer: {endpoints: [name: NAME]}
  other: [retry: {NAME: 1, delay: NAME}]
`, "NAME", strconv.Quote(name))
	for _, format := range []string{"-json=false", "-json"} {
		_, stdout, _ := holdfast(text, "check", format, "-", name)
		assert.NotRegexp(t, `[^\n[:print:]]`, stdout)
		assert.NotRegexp(t, `(?m)^\s*forged`, stdout)
	}

	_, stdout, _ := holdfast(text, "check", "-json", "-")
	var decoded struct{ Files []result }
	require.NoError(t, json.Unmarshal([]byte(stdout), &decoded))
	assert.Equal(t, name, decoded.Files[0].Pipelines[0].Name)
}

func TestJSONHasEveryFieldAndNoNull(t *testing.T) {
	inFolder(t, map[string]string{"a": custom + "  q: []\n", "b": "version: 2"})
	_, stdout, _ := holdfast("", "check", "a", "b", "-json")
	const sections = `"clients": [], "server": {"pipeline": "", "trusted_networks": [], "send_no_retry": false, "routes": []}, "holds": [], "requests": [],`
	assert.JSONEq(t, `{"files": [
		{"file": "a", "ok": true, `+sections+` "errors": [], "warnings": [],
		 "notes": [{"line": 4, "key": "pipelines.p[0].redis_limiter", "cause": "is a strategy that the program must register: its options are not checked"}],
		 "pipelines": [
			{"name": "p", "layers": [{"name": "redis_limiter", "kind": "redis_limiter", "summary": "", "dry_run": false}],
			 "bounds": {"calls": 1, "time_ns": 0, "caveats": ["redis_limiter is taken to add no calls and no time"]}},
			{"name": "q", "layers": [], "bounds": {"calls": 1, "time_ns": 0, "caveats": []}}]},
		{"file": "b", "ok": false, `+sections+` "warnings": [], "notes": [], "pipelines": [],
		 "errors": [{"line": 1, "key": "version", "cause": "is 2: must be 1, the only version that this program reads"}]}
	]}`, stdout)
}

func TestTheManualShowsRealOutput(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/service.md")
	require.NoError(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n([^`]*)```\n+```console\n\\$ holdfast ([^\n]*)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		args := regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(example[2], -1)
		for i := range args {
			args[i] = strings.Trim(args[i], `"`)
		}
		inFolder(t, map[string]string{args[1]: example[1]})
		_, stdout, _ := holdfast("", args...)
		assert.Equal(t, example[3], stdout)
	}
}
