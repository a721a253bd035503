package waitable_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

const model = `{"smithy":"2.0","shapes":{
	"example#Name":{"type":"string"},
	"example#GetJob":{"type":"operation","traits":{"smithy.api#readonly":{},"smithy.waiters#waitable":{
		"JobDone":{"documentation":"Done.","deprecated":true,"tags":["slow"],"acceptors":[` + succeeds + `]},
		"Broken":{"acceptors":[` + succeeds + `,{"state":"retry"}]},
		"Exists":{"acceptors":[` + succeeds + `]}}}},
	"example#GetQueue":{"type":"apply","traits":{"smithy.waiters#waitable":{"Exists":{"acceptors":[` + succeeds + `]}}}}}}`

func TestParseModelPicksAWaiterByName(t *testing.T) {
	def, err := waitable.ParseModel([]byte(model), "JobDone")
	require.NoError(t, err)
	assert.Equal(t, "example#GetJob", def.Operation)

	def, err = waitable.ParseModel([]byte(model), "example#GetQueue/Exists")
	require.NoError(t, err)
	assert.Equal(t, "example#GetQueue", def.Operation)
	opts, err := waitable.Options[int](def, nil)
	require.NoError(t, err)
	assert.Equal(t, "Exists", opts.Name)
}

func TestParseModelNamesTheWaiterInItsErrors(t *testing.T) {
	for _, c := range []struct{ model, name, want string }{
		{model, "Broken", `waiter "Broken": acceptors[1]: matcher must have one of`},
		{model, "jobDone", `waiter "jobDone": not found: the model has "Broken", "Exists", "Exists", "JobDone"`},
		{model, "Exists", `ambiguous: ask for one of "example#GetJob/Exists", "example#GetQueue/Exists"`},
		{`{}`, "A", `waiter "A": not found: no shape has the trait`},
		{`$version: "2"`, "A", `waiter "A": model: invalid JSON at byte 1`},
	} {
		_, err := waitable.ParseModel([]byte(c.model), c.name)
		require.ErrorContains(t, err, c.want)
	}
	_, err := waitable.ParseModel(make([]byte, 128<<20+1), "A")
	require.ErrorContains(t, err, "must be at most 134217728")
}
