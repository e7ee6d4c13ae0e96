package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// FromManifests takes objects as people write them, or as kubectl saves them. Options.Namespace is for
// those that name none. What cannot be read is a finding, and stops nothing else.
func FromManifests(ctx context.Context, set manifest.Set, options Options) (*Snapshot, error) {
	options.setDefaults()
	files := newInventory(options.Now)
	namespace := cmp.Or(options.Namespace, soleNamespace(set.Objects), corev1.NamespaceDefault)
	for _, err := range options.BadFiles {
		files.addUnreadable(manifest.Object{}, err)
	}
	for i, object := range set.Objects {
		options.Progress("Decoding the objects", i, len(set.Objects))
		if err := files.addManifest(object, namespace); err != nil {
			files.addUnreadable(object, err)
		}
	}
	for _, skipped := range set.Skipped {
		files.addGap(sourceWorkloads, skipped)
	}
	files.addGap(sourceLiveCluster, "These need a cluster, or objects saved from one with their status.")
	need := func(from source, found int, kind string) {
		if found == 0 {
			files.addGap(from, fmt.Sprintf("These need a cluster, or its %s among the files.", kind))
		}
	}
	need(sourceNodes, len(files.nodes), "Nodes")
	need(sourcePods, len(files.pods), "Pods")
	need(sourceUsage, len(files.podUse)+len(files.nodeUse), "PodMetrics")
	snapshot, err := files.finish(ctx, options)
	for _, w := range files.targets {
		if w.unseen && isBuiltin(w.GVK) {
			files.addGap(sourceWorkloads, fmt.Sprintf("%s, the target of %s, is not among the files.", fullName(&w.Object), namesOf(w.scalers)))
		}
	}
	return snapshot, err
}

// addUnreadable takes the zero object for a whole file. An object with a variable is fine where it is deployed from.
func (in *inventory) addUnreadable(o manifest.Object, err error) {
	f := Finding{
		Code: ManifestUnreadable, Severity: Error, Object: "File", Evidence: sentence(err.Error()),
		Cause: "It was left out, and all else was checked.", Fix: in.fix().say("Correct it, or leave it out of -f.").String(),
	}
	lacking := sourceWorkloads
	if o.Node != nil {
		f.Object, f.Location = o.Kind+" "+strings.TrimPrefix(o.Namespace+"/"+o.Name, "/"), o.Where()
		if i := slices.IndexFunc(inputKinds(), func(k inputKind) bool { return k.GroupKind == o.GroupKind() }); i >= 0 {
			lacking = inputKinds()[i].source
		}
		if hasVariable(o.Node) {
			f.Severity, f.Fix = Warning, in.fix().say("Fill its variables in with flux envsubst, and pipe the result to trimtab doctor -f -").String()
		}
	} else if file := manifest.FileOf(err); file != "" {
		f.Object += " " + file
	}
	f.Message = f.Evidence + " " + f.Cause
	in.unreadable = append(in.unreadable, f)
	in.addGap(lacking, "Not every manifest could be read.")
}

// hasVariable looks for a value such as ${replicas:=2}, which Flux or envsubst fills in.
func hasVariable(node *yaml.Node) bool {
	return strings.HasPrefix(node.Value, "${") || slices.ContainsFunc(node.Content, hasVariable)
}

// soleNamespace lets objects without a namespace join the others, if those agree on one.
func soleNamespace(objects []manifest.Object) (sole string) {
	for _, o := range objects {
		if o.Namespace == "" || slices.Contains([]schema.GroupKind{applicationKind, kustomizationKind, helmReleaseKind, {Kind: "ConfigMap"}}, o.GroupKind()) {
			continue
		}
		if sole != "" && sole != o.Namespace {
			return ""
		}
		sole = o.Namespace
	}
	return sole
}

func (in *inventory) addManifest(o manifest.Object, namespace string) error {
	obj, err := decodeManifest(o)
	if obj == nil || err != nil {
		return err
	}
	obj.SetNamespace(cmp.Or(o.Namespace, namespace))
	key := keyFor(obj.GetNamespace(), o.Kind, o.Name)
	if first, repeated := in.locations[key]; repeated && !in.supersedes(obj, in.byKey[key], o, first) {
		return nil
	}
	in.locations[key] = o.Where()
	earlier := in.byKey[key]
	if err := in.add(obj); err != nil {
		return fmt.Errorf("%s: %s %q: %w; check its fields' quotes and indentation", o.Where(), o.Kind, o.Name, err)
	}
	if w := in.byKey[key]; w != nil {
		w.omitsNamespace = o.Namespace == ""
		if earlier != nil && stored(&w.Object) {
			w.rewrites.note(earlier.Workload, w.Workload)
		}
	}
	return nil
}

// supersedes chooses between two copies of an object: a later save of a workload, a whole workload
// over a patch of it, and else the first.
func (in *inventory) supersedes(obj client.Object, kept *target, o manifest.Object, first string) bool {
	w := workload.FromBuiltin(obj)
	if w != nil && kept != nil && stored(&w.Object) && stored(&kept.Object) {
		if w.Generation < kept.Generation {
			kept.rewrites.note(w, kept.Workload)
		}
		return w.Generation > kept.Generation
	}
	in.addGap(sourceWorkloads, fmt.Sprintf("%s %s is at both %s and %s, and only one was checked. Check each environment by itself, "+
		"with its overlays rendered: kubectl kustomize DIR | trimtab doctor -f -", o.Kind, o.Name, first, o.Where()))
	return w != nil && kept != nil && kept.Selector == nil && w.Selector != nil
}

var manifestKinds = sync.OnceValue(func() []inputKind { return append(inputKinds(), inputKind{GroupKind: crdKind}) })

// decodeManifest returns nil for a kind that no check reads.
func decodeManifest(o manifest.Object) (client.Object, error) {
	kind := o.GroupKind()
	if kind.Group == "extensions" {
		kind.Group = appsv1.GroupName
	}
	if kind.String() == "ConfigMap" && (o.Name == argoConfigMap || o.Name == nodeAutoscalerConfigMap) {
		settings := &corev1.ConfigMap{}
		return settings, o.Into(settings)
	}
	for _, k := range manifestKinds() {
		switch {
		case k.GroupKind == kind && k.object != nil:
			obj, _ := k.object.DeepCopyObject().(client.Object)
			return obj, o.Into(obj)
		case k.GroupKind == kind:
			return o.Unstructured()
		case k.Group == kind.Group && strings.EqualFold(k.Kind, strings.Trim(kind.Kind, ". ")):
			return nil, fmt.Errorf("%s:%d: there is no kind %q; write %s", o.File, o.LineOf("kind"), o.Kind, k.Kind)
		}
	}
	return nil, nil
}

// isBuiltin says that a workload of this kind would have been read, if there were one.
func isBuiltin(gvk schema.GroupVersionKind) bool {
	gvk = autoscalers.ServedKind(gvk)
	return workload.NewBuiltin(gvk) != nil || gvk.GroupKind() == rolloutKind
}
