package testenv_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, testenv.Options{Controllers: []string{"deployment", "replicaset"}})
}

func TestPoliciesAreServedOnlyToUsersWithRights(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	if err := cluster.Client.List(t.Context(), &v1alpha1.ScalingPolicyList{}); err != nil {
		t.Fatalf("as an administrator: %v", err)
	}
	config, _ := cluster.User(t, "nobody")
	nobody, err := client.New(config, client.Options{Scheme: testenv.Scheme()})
	if err != nil {
		t.Fatal(err)
	}
	if err := nobody.List(t.Context(), &v1alpha1.ScalingPolicyList{}); !apierrors.IsForbidden(err) {
		t.Fatalf("as a user with no rights: got %v, want Forbidden", err)
	}
}

func TestControllersMakePodsForADeployment(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	create := cluster.Command(t, "kubectl", "-n", namespace, "create", "deployment", "web", "--image=web", "--replicas=2")
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	testenv.Eventually(t, func() error {
		out, err := cluster.Command(t, "kubectl", "-n", namespace, "get", "pods", "-o", "name").Output()
		if pods := strings.Fields(string(out)); err == nil && len(pods) != 2 {
			return fmt.Errorf("pods are %v, want two", pods)
		}
		return err
	})
}

func TestPrometheusAnswersFromPreloadedHistory(t *testing.T) {
	t.Parallel()
	server := testenv.StartPrometheus(t, testenv.PrometheusOptions{OpenMetrics: "load 3 1700000000\nload 5 1701000000\n"})
	connection, err := api.NewClient(api.Config{Address: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	answer, _, err := promv1.NewAPI(connection).Query(t.Context(), "scalar(sum_over_time(load[30d]))", time.Unix(1701000001, 0))
	if sum, ok := answer.(*model.Scalar); !ok || sum.Value != 8 {
		t.Fatalf("got %v, %v; want 8", answer, err)
	}
}

func TestMissingToolNamesTheFix(t *testing.T) {
	t.Parallel()
	if _, err := testenv.FindTool("no-such-program"); err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Fatalf("got %v, want advice to run make tools", err)
	}
}

func TestPollGivesUpWithTheLastError(t *testing.T) {
	t.Parallel()
	notYet := errors.New("not yet")
	if err := testenv.Poll(t.Context(), 0, func() error { return notYet }); !errors.Is(err, notYet) {
		t.Errorf("past the limit: got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := testenv.Poll(ctx, time.Hour, func() error { return notYet }); !errors.Is(err, context.Canceled) || !errors.Is(err, notYet) {
		t.Errorf("cancelled: got %v", err)
	}
}
