package waitable

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxModelBytes = 128 << 20

// ParseModel picks the waiter called name out of a Smithy JSON model of at most
// 128 MiB, and checks it as [Parse] does. Other waiters are not checked. If two
// operations use the name, put the shape ID first: "example#GetJob/JobDone".
//
// The JSON may be nested at most 10,000 deep.
func ParseModel(model []byte, name string) (Definition, error) {
	wanted := Definition{Name: name}
	if len(model) > maxModelBytes {
		return Definition{}, wanted.wrap(fmt.Errorf("the model is %d bytes: must be at most %d", len(model), maxModelBytes))
	}
	var m struct {
		Shapes map[string]struct {
			Traits struct {
				Waiters map[string]json.RawMessage `json:"smithy.waiters#waitable"`
			} `json:"traits"`
		} `json:"shapes"`
	}
	if err := decode(model, &m); err != nil {
		return Definition{}, wanted.wrap(fmt.Errorf("model: %w", err))
	}
	var (
		all, found []string
		def        Definition
		data       []byte
	)
	for operation, shape := range m.Shapes {
		for key, raw := range shape.Traits.Waiters {
			all = append(all, key)
			if qualified := operation + "/" + key; name == key || name == qualified {
				found = append(found, qualified)
				def, data = Definition{Name: key, Operation: operation}, raw
			}
		}
	}
	switch {
	case len(all) == 0:
		return Definition{}, wanted.wrap(errors.New("not found: no shape has the trait smithy.waiters#waitable"))
	case len(found) == 0:
		return Definition{}, wanted.wrap(fmt.Errorf("not found: the model has %s", listed(all)))
	case len(found) > 1:
		return Definition{}, wanted.wrap(fmt.Errorf("ambiguous: ask for one of %s", listed(found)))
	}
	return parse(data, def)
}

// listed gives the first few of names, sorted.
func listed(names []string) string {
	const most = 20
	slices.Sort(names)
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.200q", name))
	}
	text := strings.Join(quoted, ", ")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}
