// Package hpa holds Trimtab's replica counts to those of Kubernetes' own HorizontalPodAutoscaler, on one
// table of cases. The e2e build tag adds the test that runs the real one, which takes seven minutes.
package hpa
