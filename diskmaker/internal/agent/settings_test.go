package agent_test

import (
	"slices"
	"strings"
	"testing"

	"nodekit.dev/nodekit/diskmaker/internal/agent"
)

func TestEveryBadSettingIsNamed(t *testing.T) {
	env := map[string]string{"LOCAL_DISK_LOCATION": "relative", "MAX_PARALLEL_CLEANS": "0"}
	_, err := agent.ReadSettings(func(name string) string { return env[name] }, true)
	for _, name := range []string{"MY_NODE_NAME", "WATCH_NAMESPACE", "LOCAL_DISK_LOCATION", "MAX_PARALLEL_CLEANS", "DISCOVERY_OBJECT_NAME", "DISCOVERY_OBJECT_UID"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("the error does not name %s: %v", name, err)
		}
	}
}

func TestHelpNamesEachVariable(t *testing.T) {
	_, _ = agent.ReadSettings(func(name string) string {
		if !slices.Contains(strings.Fields(agent.Variables), name) {
			t.Errorf("the help lacks %s", name)
		}
		return ""
	}, true)
}
