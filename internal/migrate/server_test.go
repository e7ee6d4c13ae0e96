package migrate_test

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, testenv.Options{
		CRDs:        []string{"testdata/crds.yaml", testenv.Path("internal", "writers", "testdata")},
		Controllers: []string{"deployment", "replicaset", "horizontalpodautoscaling"},
	})
}

// TRIMTAB_MANIFESTS may list further files and folders, as PATH does.
func TestTheAPIServerAcceptsEveryPolicy(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	for _, path := range append(filepath.SplitList(os.Getenv("TRIMTAB_MANIFESTS")), fixtures...) {
		got := trimtab(t, "", "migrate", "-f", path)
		got.says(t, 0, "kind: ScalingPolicy")
		for _, document := range got.documents() {
			policy := &unstructured.Unstructured{}
			must(t, yaml.Unmarshal([]byte(document), policy))
			policy.SetNamespace(namespace)
			if err := cluster.Client.Create(t.Context(), policy, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		t.Logf("%s: %d policies", path, len(got.documents()))
	}
}
