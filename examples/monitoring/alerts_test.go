package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func checkWithPromtool(t *testing.T) {
	t.Helper()
	promtool := program(t, "promtool")
	for _, args := range [][]string{
		{"check", "config", "prometheus.yml"},
		{"check", "rules", "--lint-fatal", "alerts.yml"},
		{"test", "rules", "alerts_test.yml"},
	} {
		// Reading the file here makes a change to it void a cached result.
		require.NotEmpty(t, read(t, monitoring+args[len(args)-1]))
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Dir = monitoring
		out, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%v: %s", args, out)
	}
}

func TestEveryAlertIsDocumentedAndTestedBothFiringAndQuiet(t *testing.T) {
	var rules struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	var unit struct {
		Tests []struct {
			Checks []struct {
				Alert  string      `yaml:"alertname"`
				Firing []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, monitoring+"alerts.yml")), &rules))
	require.NoError(t, yaml.Unmarshal([]byte(read(t, monitoring+"alerts_test.yml")), &unit))

	firing, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range unit.Tests {
		for _, c := range test.Checks {
			if len(c.Firing) > 0 {
				firing[c.Alert] = true
			} else {
				quiet[c.Alert] = true
			}
		}
	}
	alerts := map[string]bool{}
	for _, g := range rules.Groups {
		for _, r := range g.Rules {
			if r.Alert != "" {
				alerts[r.Alert] = true
				assert.Contains(t, read(t, docs+"guides/monitoring.md"), "`"+r.Alert+"`")
			}
		}
	}
	require.NotEmpty(t, alerts)
	assert.Equal(t, alerts, firing, "alerts with a test in which they fire")
	assert.Equal(t, alerts, quiet, "alerts with a test in which they do not")
}
