package breaker

import (
	"context"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
)

// CircuitsOptions configure [Circuits]. Start from [CircuitsDefaults].
type CircuitsOptions struct {
	// Key says which circuit a call belongs to.
	Key func(context.Context) string
	// MaxKeys bounds the number of circuits: at least 1. A new key replaces the
	// least recently used circuit that has no call in flight and would reject
	// none. If a short search finds none, the call passes and is not counted.
	MaxKeys int
}

// CircuitsDefaults returns room for 1,024 circuits. It still needs a Key.
func CircuitsDefaults() CircuitsOptions { return CircuitsOptions{MaxKeys: keyed.DefaultMax} }

// Validate reports every invalid field.
func (o CircuitsOptions) Validate() error {
	var p check.Problems
	if o.Key == nil {
		p.Addf("Key", "is nil: for one circuit, use Circuit")
	}
	keyed.Check(&p, o.Key, o.MaxKeys)
	return p.Err()
}

// Circuits is a [Circuit] for each key, such as a host. While the circuit of the empty key is held, it
// takes the calls of every key. Make one with [NewCircuits].
type Circuits struct {
	settings check.Settings[CircuitsOptions]
	table    keyed.Table[Circuit]
}

// NewCircuits returns a set of closed circuits. [pipeline.New] reports invalid options.
func NewCircuits(opts CircuitsOptions) *Circuits {
	c := new(Circuits)
	c.settings.Init(opts)
	return c
}

// Validate reports every invalid field of the options.
func (c *Circuits) Validate() error {
	_, err := c.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. The circuits keep their state.
func (c *Circuits) Configure(opts CircuitsOptions) error { return c.settings.Replace(opts) }

// State is [Circuit.State] for key. A key that has no circuit is Closed.
func (c *Circuits) State(key string) State {
	if circuit := c.table.Find(key); circuit != nil {
		return circuit.State()
	}
	return Closed
}

func (c *Circuits) keyOf(ctx pipeline.Context) string {
	if c.table.Find("").manual.Hold() != nil {
		return ""
	}
	opts, _ := c.settings.Load()
	return c.table.Keys.Of(ctx, opts.Key)
}

// use returns nil if there is no room for key.
func (c *Circuits) use(key string) *keyed.Entry[Circuit] {
	opts, _ := c.settings.Load()
	return c.table.TryUse(key, opts.MaxKeys, (*Circuit).idle)
}
