package signals

import (
	"github.com/trimtab-autoscaler/trimtab/internal/config"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/prom"
)

// History reads workloads' past from Prometheus. It needs no cluster, and is safe for concurrent use.
type History struct {
	servers *prom.Servers
	price   optimizer.Price
}

// NewHistory reads the certificates that cfg names, and makes no request.
func NewHistory(cfg *config.Config) (*History, error) {
	servers, err := prom.NewServers(cfg.Prometheus)
	if err != nil {
		return nil, err
	}
	return &History{servers: servers, price: cfg.Price()}, nil
}
