// Package scanbench measures the commands of the trimtab binary against a real API server and a real Prometheus. Run it
// with `make bench-commands`.
package scanbench
