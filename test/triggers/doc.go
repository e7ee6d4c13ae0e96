// Package triggers tests KEDA's scalers in the real trimtab-triggers, against real brokers and servers
// that the tests start on loopback. Run it with `make e2e-triggers`.
package triggers
