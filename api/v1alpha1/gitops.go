package v1alpha1

// GitOps says where Git declares the workload.
type GitOps struct{}
