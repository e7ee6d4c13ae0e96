package signals

import (
	"context"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

type metricsReader struct{}

func newMetricsReader(client.Reader, *rest.Config) (*metricsReader, error) {
	return &metricsReader{}, nil
}

func (*metricsReader) read(context.Context, time.Time, *v1alpha1.ScalingPolicy, *workload.Workload) ([]optimizer.Metric, []Problem) {
	return nil, nil
}
