package agents

import (
	"strings"
	"testing"
)

func TestSettingsFrom(t *testing.T) {
	with := func(name, value string) (Settings, error) {
		env := map[string]string{"WATCH_NAMESPACE": "storage\r\n", "DISKMAKER_IMAGE": "image"}
		env[name] = value
		return SettingsFrom(func(name string) string { return env[name] })
	}
	for _, tc := range []struct {
		name, value string
		want        Settings
	}{
		{"PRIORITY_CLASS_NAME", "high", Settings{"storage", "image", "high", "/mnt/local-storage", 0}},
		{"LOCAL_DISK_LOCATION", "/devices/", Settings{"storage", "image", "", "/devices", 0}},
		{"MAX_PARALLEL_CLEANS", "4", Settings{"storage", "image", "", "/mnt/local-storage", 4}},
	} {
		if got, err := with(tc.name, tc.value); got != tc.want || err != nil {
			t.Errorf("%s=%s: got %+v, %v", tc.name, tc.value, got, err)
		}
	}
	for name, values := range map[string][]string{
		"WATCH_NAMESPACE":     {"", "a,b"},
		"DISKMAKER_IMAGE":     {""},
		"LOCAL_DISK_LOCATION": {"disks", "/", "/dev", "/mnt/../dev/disk"},
		"MAX_PARALLEL_CLEANS": {"0", "many"},
	} {
		for _, value := range values {
			if _, err := with(name, value); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%s=%s: got %v, want a refusal that names it", name, value, err)
			}
		}
	}
}

func TestHelpNamesEachVariable(t *testing.T) {
	_, _ = SettingsFrom(func(name string) string {
		if !strings.Contains(Variables, "  "+name+" ") {
			t.Errorf("the help lacks %s", name)
		}
		return ""
	})
}
