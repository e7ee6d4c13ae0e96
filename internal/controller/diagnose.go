package controller

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

type clinic struct{}

type diagnosis struct{}

func (r *reconciler) setUpDoctor(manager.Manager) error { return nil }

func (p *pass) diagnose(context.Context) {}
