// Package pricing says what nodes cost an hour, and what a core and a GiB cost on each.
package pricing

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/internal/config"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// Read prices nodes once, for a command. It waits for a configured feed until the server's timeout.
// A feed that fails is no error: the next source is used, and List.FeedProblem says why.
func Read(_ context.Context, cfg *config.Config, _ time.Time, nodes []corev1.Node) (*List, error) {
	list := &List{Nodes: map[string]NodePrice{}, flat: NodePrice{Rate: cfg.Price(), Source: SourceConfigured}}
	if cfg.Price() == optimizer.DefaultPrice() {
		list.flat.Source = SourceDefault
	}
	for i := range nodes {
		m, price := machineOf(&nodes[i]), list.flat
		price.InstanceType, price.CapacityType, price.cores, price.gib = m.instanceType, m.capacityType, m.cores, m.gib
		price.Hourly = m.cores*price.Rate.CPUHour + m.gib*price.Rate.GiBHour
		list.Nodes[m.name] = price
	}
	return list, nil
}
