package rig

import (
	"bytes"
	"errors"
	"slices"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// Managers returns the field managers that own the field at this path, such as "spec", "replicas".
func (r *Rig) Managers(object metav1.Object, path ...string) []string {
	r.t.Helper()
	var field fieldpath.Path
	for _, name := range path {
		field = append(field, fieldpath.PathElement{FieldName: &name})
	}
	var managers []string
	for _, entry := range object.GetManagedFields() {
		var owned fieldpath.Set
		r.Must(owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())))
		if owned.Has(field) {
			managers = append(managers, entry.Manager)
		}
	}
	slices.Sort(managers)
	return managers
}

// Unwritten returns a check that fails once anyone has changed the Deployment, one of its pods or
// the policy, status included.
func (r *Rig) Unwritten() func() error {
	r.t.Helper()
	before := r.versions()
	return func() error {
		if diff := cmp.Diff(before, r.versions()); diff != "" {
			return errors.New("resource versions changed:\n" + diff)
		}
		return nil
	}
}

func (r *Rig) versions() map[string]string {
	r.t.Helper()
	var deployment appsv1.Deployment
	var policy v1alpha1.ScalingPolicy
	pods, err := r.Pods()
	r.Must(errors.Join(err, r.Get(Name, &deployment), r.Get(Name, &policy)))
	versions := map[string]string{"Deployment": deployment.ResourceVersion, "ScalingPolicy": policy.ResourceVersion}
	for _, pod := range pods {
		versions["Pod "+pod.Name] = pod.ResourceVersion
	}
	return versions
}
