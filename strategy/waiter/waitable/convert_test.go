package waitable_test

import (
	"encoding/json"
	"io"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

func TestGoValuesFollowSmithysDataModel(t *testing.T) {
	type (
		status   string
		defined  time.Time
		stamp    struct{ time.Time }
		optional struct{ *time.Time }
	)
	when := time.Unix(1700000000, 5e8)
	for _, c := range []struct {
		value any
		want  string
	}{
		{new(new(status("UP"))), `"UP"`},
		{(*string)(nil), `null`},
		{[]any{int8(-1), uint64(2), new(int32(3)), float32(0.1), json.Number("1e3"), big.NewInt(7), big.NewFloat(0.5)}, `[-1,2,3,0.1,1000,7,0.5]`},
		{[]any{when, &when, defined(when), stamp{when}, optional{&when}}, `[` + strings.Repeat("1700000000.5,", 4) + `1700000000.5]`},
		{optional{}, `{}`},
		{[]byte("hi"), `"aGk="`},
		{[]status(nil), `[]`},
		{[2]bool{true}, `[true,false]`},
		{map[status]int(nil), `{}`},
		{map[any]any{"a": nil, 2: "b"}, `{"a":null,"2":"b"}`},
		{json.RawMessage(`{"a":[1]}`), `{"a":[1]}`},
		{netip.MustParseAddr("127.0.0.1"), `"127.0.0.1"`},
		{struct {
			Body   io.Reader
			Call   func()
			Absent *int
			Hidden int `json:"-"`
			Tagged int `json:"tag,omitempty"`
			secret int
		}{Body: strings.NewReader("x"), secret: 1}, `{"tag":0}`},
	} {
		require.NoError(t, holds(t, "v == `"+c.want+"`", object{"v": c.value}), "%T", c.value)
	}
}

func TestAFieldHasThreeSpellingsAndIsCountedOnce(t *testing.T) {
	type Base struct{ ID, Shadowed string }
	type Absent struct{ Gone string }
	type Named struct{ Inner string }
	out := struct {
		Base
		*Absent
		Named    `json:"named"`
		RunState string `json:"run-state"`
		Shadowed string
		Labels   map[string]string
		Other    string `json:"kind"`
		Kind     string
	}{Base{"id", "inner"}, nil, Named{"in"}, "up", "outer", map[string]string{"Team": "a"}, "tag", "name"}
	for _, path := range []string{
		`[RunState, runState, "run-state"] == ['up', 'up', 'up']`,
		"runState == 'up' && length(@) == `7`",
		"ID == 'id' && Base.ID == 'id' && shadowed == 'outer'",
		"named.inner == 'in' && Inner == `null` && Gone == `null` && runstate == `null`",
		"labels.Team == 'a' && labels.team == `null`",
		"kind == 'tag' && Kind == 'name'",
	} {
		require.NoError(t, holds(t, path, out), path)
	}
}

func TestMapKeysOfAnyScalarAreText(t *testing.T) {
	out := map[any]int{true: 1, 0.99: 2, time.Unix(1700000000, 0): 3, int64(1<<53 + 1): 4}
	require.NoError(t, holds(t, `["true", "0.99", "1700000000", "9007199254740993"] == `+"`[1,2,3,4]`", out))
}

func TestAnOuterFieldWinsASpellingOverAPromotedOne(t *testing.T) {
	type Envelope struct {
		Code string `json:"status"`
	}
	out := struct {
		Envelope
		State string `json:"status"`
	}{Envelope{"ok"}, "failed"}
	require.NoError(t, holds(t, "status == 'failed'", out))
	assert.NoError(t, holds(t, "values(@) == ['failed']", out))
}

func TestAUnionMemberHasBothSpellingsInOnePath(t *testing.T) {
	out := struct{ Old, New choice }{&choiceMemberText{"a"}, &choiceMemberText{"a"}}
	require.NoError(t, holds(t, "old.text == new.Text", out))
	assert.NoError(t, holds(t, "old.text == 'a' && length(old) == `1`", out))
}

type (
	choice           interface{ isChoice() }
	choiceMemberText struct{ Value string }
)

func (*choiceMemberText) isChoice() {}

func TestAnOutputThatCannotBeReadFailsTheWaitAtOnce(t *testing.T) {
	type node struct {
		Left, Right *node
		Blob        []byte
	}
	ring, shared := &node{}, &node{Blob: make([]byte, 1<<12)}
	ring.Left, ring.Right = ring, ring
	for range 100 {
		shared = &node{Left: shared, Right: shared}
	}
	var pointer any
	pointer = &pointer
	list := []any{nil}
	list[0] = list
	for name, c := range map[string]struct {
		out  any
		want string
	}{
		"struct":          {ring, "is cyclic"},
		"pointer":         {pointer, "is cyclic"},
		"slice":           {list, "is cyclic"},
		"shared pointers": {shared, "more than 1000000 values"},
		"long":            {make([]struct{}, 1<<30), "more than 1000000 values"},
		"number":          {json.Number("secret"), "invalid json.Number"},
		"key":             {map[[1]int]int{{1}: 1}, "map key of type [1]int"},
	} {
		if testing.Short() && name == "shared pointers" {
			continue
		}
		err := holds(t, "a", c.out)
		require.ErrorAs(t, err, new(*waiter.FailedError), name)
		require.ErrorAs(t, err, new(*waitable.PathError), name)
		require.ErrorContains(t, err, c.want, name)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := waitable.Options[any](define(t, on("success", inputOutput("input"))), ring)
	require.ErrorContains(t, err, "acceptors[0]: the input is cyclic")
}
