package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

func compute(rounds int) (sum [sha256.Size]byte) {
	for range rounds {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

// roundsFor returns the rounds for which compute takes about d.
func roundsFor(d time.Duration) int {
	const sample = 500_000
	began := time.Now()
	compute(sample)
	return int(sample * float64(d) / float64(time.Since(began)))
}

func protect(limiter string, h http.Handler) (http.Handler, error) {
	switch limiter {
	case "none":
		return h, nil
	case "failsafe-go":
		return failsafehttp.NewHandler(h, adaptivelimiter.NewWithDefaults[*http.Response]()), nil //nolint:bodyclose // only a type argument
	case "holdfast":
		shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerDefaults())
		if err != nil {
			return nil, err
		}
		return shed(h), nil
	}
	return nil, fmt.Errorf("no limiter is named %q: choose from none, failsafe-go and holdfast", limiter)
}

// serve prints its address, and serves until its standard input ends. So it cannot outlive its parent.
func serve(ctx context.Context, limiter string, rounds int, out io.Writer) error {
	handler, err := protect(limiter, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		sum := compute(rounds)
		_, _ = w.Write(sum[:])
	}))
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	_, _ = fmt.Fprintln(out, listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// withServer calls use while this program runs as a server in another process.
func (s settings) withServer(ctx context.Context, limiter string, use func(*client)) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.CommandContext(ctx, self, "-serve", limiter, "-rounds", strconv.Itoa(s.rounds))
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(s.procs)), os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() {
		kill()
		_ = cmd.Wait() // It reports only that it was killed.
	}()
	address, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the server did not start: %w", err)
	}
	c := newClient(strings.TrimSpace(address))
	defer c.http.CloseIdleConnections()
	use(c)
	return nil
}
