package signals

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/config"
	"github.com/trimtab-autoscaler/trimtab/internal/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

type priceReader struct{}

func newPriceReader(client.Reader, *History, *config.Config) (*priceReader, error) {
	return &priceReader{}, nil
}

func (*priceReader) read(context.Context, time.Time, *workload.Workload, *optimizer.Observation) {}
