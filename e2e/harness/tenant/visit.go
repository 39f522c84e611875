package main

import (
	"encoding/json"
	"os"
	"time"

	"nodekit.dev/nodekit/e2e/harness/marker"
)

// stayTime lets drains and reboots find volumes in use.
const stayTime = 2 * time.Second

func moveIn(v volume, owner string) error {
	found, err := v.scan()
	if err != nil {
		return err
	}
	if err := report(marker.Sighting{Found: found}); err != nil {
		return err
	}
	return v.write(owner)
}

func stay(v volume, owner string) error {
	time.Sleep(stayTime)
	found, err := v.scan()
	if err != nil {
		return err
	}
	sighting := marker.Sighting{Found: found}
	if err := v.verify(owner); err != nil {
		sighting.Damage = err.Error()
	}
	return report(sighting)
}

// report writes the termination message, which can be read even when the node can't be reached.
func report(sighting marker.Sighting) error {
	text, err := json.Marshal(sighting)
	if err != nil {
		return err
	}
	return os.WriteFile("/dev/termination-log", text, 0o644)
}
