package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoRequestIsLostWhenAReplicaDies(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	var killed, second, third, lost int
	_, err := fmt.Sscanf(out.String(), "replica 0 served %d\nreplica 1 served %d\nreplica 2 served %d\nlost %d", &killed, &second, &third, &lost)
	require.NoError(t, err)
	assert.Zero(t, lost)
	assert.Positive(t, killed)
	assert.GreaterOrEqual(t, second+third, requests*2/3)
}
