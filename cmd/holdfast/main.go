// Holdfast checks the configuration files of package registry before they ship.
//
// Usage:
//
//	holdfast check [-strict] [-json] [-request REQUEST]... FILE...
//
// It prints each file's errors, warnings and notes as "file:line: label: cause". Then it prints
// each pipeline's layers, the most calls that one request can make and the longest that it can take,
// and the clients, server and holds. For each -request, such as "POST https://example.com/search" or
// "/ping", it says which entry and pipeline that would get. The file "-" is standard input.
//
// The exit status is 1 if a file has an error, or a warning under -strict, and 2 for bad usage.
//
// The command cannot see the functions and strategies that a program registers, so their names
// are notes. To check those too, call Registry.Check in a test of the program. It takes a custom
// strategy to add no calls and no time, and reads every built-in name as the built-in one. It looks
// nothing up, so a pool's count leaves out the endpoints from DNS and code. A pipeline with an
// error gets no figures, and no warnings except of misspellings.
//
// A request is an optional method, and then a URL for the HTTP client, grpc://HOST/METHOD for a gRPC
// client (with no host for a Unix socket), or a path or //HOST/PATH for the program's server. Nothing
// is sent. The values of headers, and a URL's user and query, are not printed.
//
// # JSON
//
// With -json it prints one object, whose "files" is a list. Every field is always present, no list
// is null, and an empty pipeline is the default one.
//
//	file     file, ok, errors, warnings, notes, pipelines, clients, server, holds, requests
//	error    line (0 if none), key, cause; so too a warning and a note
//	pipeline name, layers, bounds
//	layer    name, kind, summary, dry_run
//	bounds   calls, time_ns (each 0 for no limit), caveats
//	client   pattern, pipeline, pooled, options (those that differ from their defaults, by their keys)
//	server   pipeline, trusted_networks, send_no_retry, routes
//	route    pattern, exempt, priority
//	hold     action, pipeline, layer, key, until, ended, note
//	request  request, side (client or server), pattern (empty if none matches), pipeline;
//	         for a client, repeated and reason; for the server, exempt and priority
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

const synopsis = "Usage: holdfast check [-strict] [-json] [-request REQUEST]... FILE...\n"

const help = synopsis + `
Check reads Holdfast configuration files, in YAML or JSON, as a registry would.
It prints errors, warnings and notes as "file:line: label: cause". For each
pipeline it prints the layers, the most calls that one request can make and the
longest that it can take. Then it prints the clients, the server and the holds.
The file "-" is standard input.

A function or strategy that is not built in is a note, since the program may
register it. One that looks like a misspelling is a warning.

Flags, before or after the files:
  -strict           fail on warnings too
  -json             print one JSON object instead of text
  -request REQUEST  say what this request would get; may be repeated
  -h                print this help

A request is an optional method and a URL or a path. Nothing is sent.
  "POST https://example.com/search"  a call of the HTTP client
  grpc://users:443/shop.Users/Get    a call of a gRPC client
  /ping, //example.com/ping          a request to the program's own server
The default method is GET, or POST for a gRPC method such as /shop.Users/Get.

Exit status:
  0  every file passed
  1  a file has an error or cannot be read, or has a warning under -strict
  2  bad usage
`

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opts, err := parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, help)
		return exitOK
	case err != nil:
		fmt.Fprintf(stderr, "holdfast: %s\n%sRun \"holdfast help\" for more.\n", printable(err.Error()), synopsis)
		return exitUsage
	}
	results, err := checkFiles(opts, stdin)
	if err == nil {
		_, err = io.WriteString(stdout, opts.format(results))
	}
	switch {
	case err != nil:
		fmt.Fprintln(stderr, "holdfast:", err)
		return exitFailed
	case slices.ContainsFunc(results, func(r result) bool { return !r.OK }):
		return exitFailed
	}
	return exitOK
}

// options are what the command line asks for.
type options struct {
	files    []string
	requests []request
	strict   bool
	format   func([]result) string
}

// parse returns [flag.ErrHelp] if args ask for help.
func parse(args []string) (options, error) {
	switch {
	case len(args) == 0:
		return options{}, errors.New("the command is missing")
	case slices.Contains([]string{"help", "-h", "--h", "-help", "--help"}, args[0]):
		return options{}, flag.ErrHelp
	case args[0] != "check":
		return options{}, fmt.Errorf("%q is not a command: start with \"check\"", args[0])
	}
	opts := options{format: formatText}
	flags := flag.NewFlagSet("check", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&opts.strict, "strict", false, "")
	asJSON := flags.Bool("json", false, "")
	var requests []string // Package flag would repeat a bad one, with any secret in it.
	flags.Func("request", "", func(text string) error {
		requests = append(requests, text)
		return nil
	})

	var literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	// Package flag stops at the first file, so it is started again after each.
	for len(args) > 0 {
		if err := flags.Parse(args[1:]); err != nil {
			return options{}, err
		}
		args = flags.Args()
		if len(args) > 0 {
			opts.files = append(opts.files, args[0])
		}
	}
	opts.files = append(opts.files, literal...)
	if *asJSON {
		opts.format = formatJSON
	}

	for i, text := range requests {
		r, err := parseRequest(text)
		if err != nil {
			return options{}, fmt.Errorf("-request number %d: %w", i+1, err)
		}
		opts.requests = append(opts.requests, r)
	}

	switch first := slices.Index(opts.files, stdinArg); {
	case len(opts.files) == 0:
		return options{}, errors.New(`name at least one file, or "-" for standard input`)
	case slices.Contains(opts.files, ""):
		return options{}, errors.New("the name of a file is empty")
	case first >= 0 && slices.Contains(opts.files[first+1:], stdinArg):
		return options{}, errors.New(`"-" is repeated: standard input can be read only once`)
	}
	return opts, nil
}
