package breaker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/pipeline"
)

// Isolate rejects every call until [Circuit.Close]. The next call announces the change.
func (c *Circuit) Isolate() { c.set(inspect.HoldOpen) }

// HoldClosed passes every call, however many fail, until [Circuit.Close]. The next call announces the change.
func (c *Circuit) HoldClosed() { c.set(inspect.HoldClosed) }

// Close closes the circuit, ends any hold on it and forgets past calls. The next call announces the change.
func (c *Circuit) Close() { c.set(inspect.Release) }

func (c *Circuit) set(action inspect.Action) {
	c.manual.Set(context.Background(), inspect.Command{Action: action}, func() { c.followHold(nil) })
}

// followHold applies c's hold, or closes c if it has none. If call is nil, the next call announces the change.
func (c *Circuit) followHold(call *callInfo) {
	if call != nil {
		defer call.deliver(c)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.manual.Hold()
	c.state, c.current, c.heldClosed = Closed, nil, h != nil && h.Action == inspect.HoldClosed
	if h != nil && h.Action == inspect.HoldOpen {
		c.state = Isolated
	}
	c.closed.Store(nil)
	c.routes.forget(func(*route) bool { return true })
	c.wakeWaiting()
	if call != nil {
		c.beginByHand(call)
	}
}

// beginByHand starts the first period, or the one that follows a manual change.
func (c *Circuit) beginByHand(call *callInfo) {
	reason := "it was closed by hand, or its hold has ended"
	if c.state == Isolated {
		reason = heldOpen(c.manual.Hold())
	}
	c.enter(call, c.state, &period{reason: reason}, nil)
}

func heldOpen(h *inspect.Hold) string { return "the circuit is held open " + options.HeldBy(h) }

// control carries out an operator's command, and announces the change at once.
func (s *strategy[T]) control(ctx context.Context, cmd inspect.Command) error {
	c, key := s.Circuit, cmd.Key
	if s.Circuits != nil {
		e := s.Circuits.table.UseListed(cmd.Key)
		if e == nil || cmd.Key == "" { // A file may hold a key before its first call.
			e = s.Circuits.use(cmd.Key)
		}
		if e == nil {
			return errors.New("there is no room for the circuit of another key")
		}
		defer e.Done()
		c = &e.State
		key, cmd.Key = e.Keys()
	}
	at, key, listedAs := pipeline.From(context.WithoutCancel(ctx)), options.ShownKey(key), options.ShownKey(cmd.Key)
	return c.manual.Apply(at, cmd, func() {
		c.followHold(&callInfo{ctx: at, key: key, listedAs: listedAs, hook: s.OnStateChange, dryRun: s.DryRun})
	})
}

// Isolate is [Circuit.Isolate] for key, whose circuit is then never replaced. It fails if key has
// no circuit and there is no room for one, or if key is short for one in use, as "example.com" is
// for "https://example.com:443".
func (c *Circuits) Isolate(key string) error { return c.hold(key, (*Circuit).Isolate) }

// HoldClosed is [Circuit.HoldClosed] for key. It fails as [Circuits.Isolate] does.
func (c *Circuits) HoldClosed(key string) error { return c.hold(key, (*Circuit).HoldClosed) }

// Close is [Circuit.Close] for key.
func (c *Circuits) Close(key string) {
	if circuit := c.table.Find(key); circuit != nil {
		circuit.Close()
	}
}

func (c *Circuits) hold(key string, set func(*Circuit)) error {
	opts, err := c.settings.Load()
	if err != nil {
		return err
	}
	if circuit := c.table.Find(key); circuit == nil || !circuit.wasCalled() {
		for used, other := range c.table.Listed(true) {
			if used != key && isShortFor(key, used) && other.wasCalled() {
				return fmt.Errorf("no circuit has the key %q: calls use %q", key, used)
			}
		}
	}
	e := c.use(key)
	if e == nil {
		return fmt.Errorf("no room for another circuit: MaxKeys is %d", opts.MaxKeys)
	}
	defer e.Done()
	set(&e.State)
	return nil
}

func (c *Circuit) wasCalled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.called
}

// isShortFor reports whether key is the URL full without its scheme, its default port, or both. A hold on such a
// key would match no call.
func isShortFor(key, full string) bool {
	scheme, host, isURL := strings.Cut(full, "://")
	bare := strings.TrimSuffix(strings.TrimSuffix(host, ":443"), ":80")
	isKey := func(short string) bool { return strings.EqualFold(strings.TrimSuffix(key, "/"), short) }
	return isURL && slices.ContainsFunc([]string{full, host, bare, scheme + "://" + bare}, isKey)
}
