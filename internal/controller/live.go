package controller

import "sigs.k8s.io/controller-runtime/pkg/manager"

type liveServer struct{}

func (r *reconciler) setUpLive(manager.Manager) error { return nil }

func (p *pass) publish() {}
