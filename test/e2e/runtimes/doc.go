// Package runtimes tests that the default policy does a JVM, gunicorn and Node no harm, each beside a
// twin under the real HPA. Its test has the build tag e2e, and `make e2e-runtimes` runs it.
package runtimes
