package controller

import "sigs.k8s.io/controller-runtime/pkg/manager"

type proposer struct{}

type proposal struct{}

func (r *reconciler) setUpGit(manager.Manager) error { return nil }
