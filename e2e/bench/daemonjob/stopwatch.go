package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"nodekit.dev/nodekit/e2e/bench/internal/bench"
)

// cost is what some work took, in seconds.
type cost struct {
	elapsed float64
	// serverCPU is the API server's and etcd's. ownCPU is the benchmark's, which plays the kubelets and any plain client.
	serverCPU, ownCPU float64
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f s (CPU: the API server %.1f s, the benchmark %.1f s)", c.elapsed, c.serverCPU, c.ownCPU)
}

// startStopwatch returns a function that gives the cost of all that has happened since.
func startStopwatch() func() (cost, error) {
	before, startErr := readCPU()
	began := time.Now()
	return func() (cost, error) {
		elapsed := time.Since(began).Seconds()
		now, err := readCPU()
		return cost{elapsed, now.serverCPU - before.serverCPU, now.ownCPU - before.ownCPU}, errors.Join(startErr, err)
	}
}

func readCPU() (cost, error) {
	servers, serversErr := bench.Servers()
	own, ownErr := bench.Process(os.Getpid()).Usage()
	used, errs := cost{ownCPU: own.CPUSeconds}, []error{serversErr, ownErr}
	for _, server := range servers {
		usage, err := server.Usage()
		used.serverCPU, errs = used.serverCPU+usage.CPUSeconds, append(errs, err)
	}
	return used, errors.Join(errs...)
}
