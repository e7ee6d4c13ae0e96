package doctor

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

var (
	applicationKind   = schema.GroupKind{Group: "argoproj.io", Kind: string(conflict.EngineArgoCD)}
	kustomizationKind = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: string(conflict.EngineFluxKustomization)}
	helmReleaseKind   = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: string(conflict.EngineFluxHelmRelease)}
)

// engine is an Argo CD Application, a Flux Kustomization or a HelmRelease. Each has only some of the fields.
type engine struct {
	workload.Object
	engineFields
	// written has the spec alone, from which a fix repeats the lists that it adds to.
	written tree
	// deploys has the sync status, if any, of each object that the status lists.
	deploys map[objectKey]string
}

type engineFields struct {
	Spec struct {
		Source      sourcePath   `json:"source"`
		Sources     []sourcePath `json:"sources"`
		Destination struct {
			Namespace string `json:"namespace"`
		} `json:"destination"`
		SyncPolicy struct {
			Automated *struct {
				Enabled  *bool `json:"enabled"`
				SelfHeal bool  `json:"selfHeal"`
			} `json:"automated"`
			SyncOptions []string `json:"syncOptions"`
		} `json:"syncPolicy"`
		IgnoreDifferences []argoRule `json:"ignoreDifferences"`

		Path            string      `json:"path"`
		TargetNamespace string      `json:"targetNamespace"`
		Suspend         bool        `json:"suspend"`
		Ignore          []fluxRule  `json:"ignore"`
		Patches         []fluxPatch `json:"patches"`
		DriftDetection  struct {
			Mode   string     `json:"mode"`
			Ignore []fluxRule `json:"ignore"`
		} `json:"driftDetection"`
		PostRenderers []struct {
			Kustomize struct {
				Patches []fluxPatch `json:"patches"`
			} `json:"kustomize"`
		} `json:"postRenderers"`
	} `json:"spec"`
	Status struct {
		Resources []struct {
			Kind      string `json:"kind"`
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
			Status    string `json:"status"`
		} `json:"resources"`
		Inventory struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
	} `json:"status"`
}

type sourcePath struct {
	Path string `json:"path"`
}

func readEngine(obj *unstructured.Unstructured) (*engine, error) {
	e := &engine{Object: workload.Object{GVK: obj.GroupVersionKind()}, written: tree{"spec": obj.Object["spec"]}}
	if err := cmp.Or(e.Update(obj), objects.Decode(obj, &e.engineFields)); err != nil {
		return nil, err
	}
	e.deploys = map[objectKey]string{}
	for _, r := range e.Status.Resources {
		e.deploys[keyFor(r.Namespace, r.Kind, r.Name)] = r.Status
	}
	for _, entry := range e.Status.Inventory.Entries {
		// NAMESPACE_NAME_GROUP_KIND
		if parts := strings.Split(entry.ID, "_"); len(parts) == 4 {
			e.deploys[keyFor(parts[0], parts[3], parts[1])] = ""
		}
	}
	return e, nil
}

func (e *engine) kind() conflict.Engine { return conflict.Engine(e.GVK.Kind) }

// plus returns a list of the object's with one more item.
func (e *engine) plus(list workload.Path, item any) []any {
	items, _ := list.Find(e.written).([]any)
	return append(slices.Clone(items), item)
}

// leavesReplicas says that the engine never writes the workload's replicas.
func (s *Snapshot) leavesReplicas(e *engine, w *target) bool {
	switch e.kind() {
	case conflict.EngineArgoCD:
		return slices.Contains(e.Spec.SyncPolicy.SyncOptions, respectIgnores) && s.argoIgnoresReplicas(e, w)
	case conflict.EngineFluxKustomization:
		return ignoresReplicas(e.Spec.Ignore, w) || removesReplicas(e.Spec.Patches, w)
	default:
		for _, renderer := range e.Spec.PostRenderers {
			if removesReplicas(renderer.Kustomize.Patches, w) {
				return true
			}
		}
		return false
	}
}

const respectIgnores = "RespectIgnoreDifferences=true"

type argoRule struct {
	Group     string   `json:"group,omitempty"`
	Kind      string   `json:"kind"`
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Pointers  []string `json:"jsonPointers,omitempty"`
	Paths     []string `json:"jqPathExpressions,omitempty"`
	Managers  []string `json:"managedFieldsManagers,omitempty"`
}

func (r *argoRule) coversReplicas(w *target) bool {
	manager := "kube-controller-manager"
	if a := w.replicaScaler(); a != nil && a.Policy != nil {
		manager = workload.FieldManager
	}
	return slices.ContainsFunc(r.Pointers, isReplicasPointer) || slices.Contains(r.Managers, manager) ||
		slices.ContainsFunc(r.Paths, func(jq string) bool { return strings.Contains(jq, ".spec.replicas") })
}

func isReplicasPointer(pointer string) bool {
	return pointer == "/spec/replicas" || pointer == "/spec" || pointer == ""
}

func (s *Snapshot) argoIgnoresReplicas(e *engine, w *target) bool {
	globs := func(pattern, name string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	for _, kinds := range []string{"all", w.GVK.Group + "_" + w.GVK.Kind} {
		var rule argoRule
		if readEmbedded(s.argoIgnores["resource.customizations.ignoreDifferences."+kinds], &rule) && rule.coversReplicas(w) {
			return true
		}
	}
	return slices.ContainsFunc(e.Spec.IgnoreDifferences, func(r argoRule) bool {
		return globs(r.Group, w.GVK.Group) && globs(r.Kind, w.GVK.Kind) && (r.Name == "" || r.Name == w.Name) &&
			(r.Namespace == "" || r.Namespace == w.Namespace || w.omitsNamespace) && r.coversReplicas(w)
	})
}

type fluxRule struct {
	Target fluxTarget `json:"target"`
	Paths  []string   `json:"paths"`
}

type fluxPatch struct {
	Target fluxTarget `json:"target"`
	Patch  string     `json:"patch"`
}

// fluxTarget has regular expressions for all but its selectors.
type fluxTarget struct {
	Group              string `json:"group,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

func (t *fluxTarget) selects(w *target) bool {
	matches := func(pattern, value string) bool {
		matched, _ := regexp.MatchString("^(?:"+pattern+")$", value)
		return pattern == "" || matched
	}
	selects := func(selector string, set labels.Set) bool {
		parsed, err := labels.Parse(selector)
		return err == nil && parsed.Matches(set)
	}
	return matches(t.Group, w.GVK.Group) && matches(t.Kind, w.GVK.Kind) && matches(t.Name, w.Name) && (w.omitsNamespace || matches(t.Namespace, w.Namespace)) &&
		selects(t.LabelSelector, w.Labels) && selects(t.AnnotationSelector, w.Annotations)
}

func ignoresReplicas(rules []fluxRule, w *target) bool {
	return slices.ContainsFunc(rules, func(r fluxRule) bool { return r.Target.selects(w) && slices.ContainsFunc(r.Paths, isReplicasPointer) })
}

func removesReplicas(patches []fluxPatch, w *target) bool {
	type operation struct{ Op, Path string }
	return slices.ContainsFunc(patches, func(p fluxPatch) bool {
		var operations []operation
		return p.Target.selects(w) && readEmbedded(p.Patch, &operations) && slices.Contains(operations, operation{"remove", "/spec/replicas"})
	})
}

// readEmbedded reads the YAML in a string, and says whether it could.
func readEmbedded[T any](text string, into *T) bool {
	converted, err := yamlnode.ToJSON(text)
	return err == nil && json.Unmarshal(converted, into) == nil
}
