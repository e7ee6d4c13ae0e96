package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
)

// Each of these once compared every object of a kind with every other.
func TestTenTimesTheWorkloadsTakeTenTimesTheAllocations(t *testing.T) {
	for name, objects := range map[string][]string{
		"an Application each, by its mark": {metadata(web, edit(byArgo, "shop:", "web:")), hpa, edit(application, "shop", "web")},
		"a Kustomization each, by a guess": {metadata(web, "namespace: web"), metadata(hpa, "namespace: web"), edit(spec(flux, "targetNamespace: web"), "shop", "web")},
		"a ScalingJob for each queue":      {edit(job, "listName: videos", "listName: web")},
	} {
		allocations := func(workloads int) float64 {
			var text strings.Builder
			for i := range workloads {
				text.WriteString(strings.ReplaceAll("\n---\n"+strings.Join(objects, "\n---\n"), "web", fmt.Sprint("web", i)))
			}
			parsed, err := manifest.Parse("apps.yaml", []byte(text.String()))
			if err != nil {
				t.Fatal(err)
			}
			return testing.AllocsPerRun(1, func() {
				snapshot, err := FromManifests(t.Context(), manifest.Set{Objects: parsed}, Options{})
				if err != nil || snapshot.Check().Workloads != workloads {
					t.Fatalf("%s: %v", name, err)
				}
			})
		}
		if few, many := allocations(30), allocations(300); many > 11*few {
			t.Errorf("%s: %.0f allocations for 30 workloads, and %.0f for 300", name, few, many)
		}
	}
}
