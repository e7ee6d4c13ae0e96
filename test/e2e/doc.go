// Package e2e tests Trimtab on a real kubelet, with real metrics and real load. Its tests have the
// build tag e2e, and `make e2e` runs them.
package e2e
