package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/checkout"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

type editOptions struct {
	cluster                    clusterFlags
	file, folder               string
	path, release, replicasKey string
	chart                      string
	resourcesKeys, flatKeys    map[string]string
	replicas, dryRun           bool
}

func editCommand() *cobra.Command {
	var o editOptions
	cmd := &cobra.Command{
		Use:   "edit [NAME]",
		Short: "Write a policy's recommended size into a local checkout",
		Long: "Makes the edits that a pull request would, in the manifest, Kustomize overlay or Helm values that declare\n" +
			"a policy's workload. Nothing else in the files changes. It prints the diff, and commits nothing.",
		Example: `  trimtab edit checkout -n shop --dry-run
  trimtab edit checkout -n shop --path apps/production --replicas
  kubectl get scalingpolicy checkout -o yaml | trimtab edit -f - -C ~/deploy`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: o.cluster.completePolicy,
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.Join(args, "")
			if name == "" && o.file == "" {
				return usageError{errors.New("name a policy, or give a saved one with -f")}
			}
			return o.run(cmd, name)
		},
	}
	o.cluster.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&o.file, "filename", "f", "", "read the policy and its status from this `FILE`, or - for standard input, and use no cluster")
	flags.StringVarP(&o.folder, "checkout", "C", ".", "a `FOLDER` in the checkout")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the diff and change nothing")
	flags.BoolVar(&o.replicas, "replicas", false, "write replicas too")
	flags.StringVar(&o.path, "path", "", "the folder, overlay or file, as a `PATH` from the checkout's root (default: spec.gitops.path)")
	flags.StringVar(&o.release, "helm-release", "", "the `NAME` of the HelmRelease or Application, or of the release that a values file is for")
	flags.StringVar(&o.chart, "helm-chart", "", "the chart's folder or archive, as a `PATH` from the checkout's root, if nothing refers to it")
	flags.StringVar(&o.replicasKey, "replicas-key", "", "the Helm `KEY` of the number of replicas")
	flags.StringToStringVar(&o.resourcesKeys, "resources-key", nil, "the Helm key of a container's resources, as `CONTAINER=KEY`; may be repeated")
	flags.StringToStringVar(&o.flatKeys, "flat-key", nil, "the Helm key of one request or limit, as `CONTAINER.FIELD=KEY`, where FIELD is "+flatFields+"; may be repeated")
	// Or the help ends in "(default [])".
	flags.Lookup("resources-key").DefValue, flags.Lookup("flat-key").DefValue = "", ""
	return cmd
}

const flatFields = "cpuRequest, memoryRequest, cpuLimit or memoryLimit"

// asFlags words an error's fix for someone who is at the command line.
var asFlags = strings.NewReplacer(
	"spec.gitops.path", "--path", "spec.gitops.helm.release", "--helm-release", "spec.gitops.helm.replicasKey", "--replicas-key",
	"spec.gitops.helm.chart", "--helm-chart", "spec.gitops.helm.flatKeys to {", "--flat-key ", ": {cpu", ".cpu", ": {memory", ".memory", ": KEY}}", "=KEY",
	"spec.gitops.helm.resourcesKeys to {", "--resources-key ", ": KEY}", "=KEY", "turn baselineReplicas off", "leave --replicas out",
)

func (o *editOptions) run(cmd *cobra.Command, name string) error {
	progress := startProgress(cmd)
	defer progress.Stop()
	policy, target, err := o.readPolicy(cmd, name, progress)
	if err != nil {
		return err
	}
	recommended, err := recommendationToEdit(policy)
	if err != nil {
		return err
	}
	for _, c := range recommended.Containers {
		target.Containers = append(target.Containers, c.Name)
	}
	target = target.ManagedBy(&policy.Spec)
	repository, err := checkout.Open(o.folder)
	if err != nil {
		return fmt.Errorf("open the checkout: %w", err)
	}
	defer func() { _ = repository.Close() }()

	say := func(format string, args ...any) {
		fmt.Fprintln(cmd.ErrOrStderr(), terminal.Printable(fmt.Sprintf(format, args...)))
	}
	where, err := o.location(policy)
	if err != nil {
		return err
	}
	index := manifests.NewIndex(repository.Files())
	progress.Set("Searching the checkout", 0, 0)
	have, err := index.Read(where, target)
	if err != nil {
		return errors.New(terminal.Printable(asFlags.Replace(err.Error())))
	}
	wanted, err := recommended.toWrite(policy, have, o.replicas, say)
	if err != nil {
		return err
	}
	progress.Set("Checking the edit", 0, 0)
	edits, err := index.Edit(where, target, wanted)
	progress.Stop()
	if cmd.Context().Err() != nil {
		return errors.New("interrupted; nothing was written")
	} else if err != nil {
		return errors.New(terminal.Printable(asFlags.Replace(err.Error())))
	}
	if len(edits) == 0 {
		say("Nothing to change in %s. It has the size that suits the whole day, which may differ from the size of the running pods.", have.Place)
		return nil
	}
	diff, err := repository.Diff(edits)
	if err != nil {
		return err
	}
	outcome := "Would change"
	if !o.dryRun {
		outcome, err = "Changed", repository.Write(edits)
		if err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), diff)
	say("%s %s.", outcome, strings.Join(slices.Sorted(maps.Keys(edits)), ", "))
	return err
}

// location lays the flags over the policy's own settings.
func (o *editOptions) location(policy *v1alpha1.ScalingPolicy) (where v1alpha1.GitLocation, err error) {
	if policy.Spec.GitOps != nil {
		where = *policy.Spec.GitOps.GitLocation.DeepCopy()
	}
	helm := cmp.Or(where.Helm, &v1alpha1.HelmLocation{})
	helm.Release, helm.ReplicasKey = cmp.Or(o.release, helm.Release), cmp.Or(v1alpha1.ValuesKey(o.replicasKey), helm.ReplicasKey)
	if helm.ResourcesKeys == nil {
		helm.ResourcesKeys = map[string]v1alpha1.ValuesKey{}
	}
	for container, key := range o.resourcesKeys {
		helm.ResourcesKeys[container] = v1alpha1.ValuesKey(key)
	}
	if helm.FlatKeys == nil {
		helm.FlatKeys = map[string]v1alpha1.FlatKeys{}
	}
	for name, key := range o.flatKeys {
		container, field, _ := strings.Cut(name, ".")
		keys := helm.FlatKeys[container]
		to := map[string]*v1alpha1.ValuesKey{
			"cpuRequest": &keys.CPURequest, "memoryRequest": &keys.MemoryRequest, "cpuLimit": &keys.CPULimit, "memoryLimit": &keys.MemoryLimit,
		}[field]
		if to == nil {
			return where, usageError{fmt.Errorf("--flat-key %q: write CONTAINER.FIELD=KEY, where FIELD is %s", name, flatFields)}
		}
		*to = v1alpha1.ValuesKey(key)
		helm.FlatKeys[container] = keys
	}
	helm.Chart = cmp.Or(o.chart, helm.Chart)
	return v1alpha1.GitLocation{Path: cmp.Or(o.path, where.Path), Helm: helm}, nil
}

// readPolicy also returns the policy's workload, with what a cluster, if there is one, tells of its release.
func (o *editOptions) readPolicy(cmd *cobra.Command, name string, progress *terminal.Progress) (policy *v1alpha1.ScalingPolicy, target manifests.Target, err error) {
	if o.file != "" {
		policy, err = o.readSavedPolicy(cmd, name)
		if err != nil {
			return nil, target, err
		}
		return policy, targetToEdit(policy), nil
	}
	conn, err := o.cluster.connect(cmd)
	if err != nil {
		return nil, target, err
	}
	progress.Set(readingCluster, 0, 0)
	policy = &v1alpha1.ScalingPolicy{}
	if err := conn.client.Get(cmd.Context(), client.ObjectKey{Namespace: conn.namespace, Name: name}, policy); err != nil {
		return nil, target, fmt.Errorf("read policy %s in namespace %s: %w", name, conn.namespace, err)
	}
	var live metav1.PartialObjectMetadata
	live.SetGroupVersionKind(workload.KindOf(policy.Spec.TargetRef))
	// What cannot be read is left out, as it is for a saved policy. The search then goes by the workload's name.
	_ = conn.client.Get(cmd.Context(), client.ObjectKey{Namespace: conn.namespace, Name: policy.Spec.TargetRef.Name}, &live)
	target = targetToEdit(policy)
	target.Release = manifests.ReleaseOf(&live.ObjectMeta)
	return policy, target.Beside(workload.AllBuiltin(cmd.Context(), conn.client, conn.namespace)...), nil
}

func targetToEdit(policy *v1alpha1.ScalingPolicy) manifests.Target {
	ref := policy.Spec.TargetRef
	return manifests.Target{Kind: workload.KindOf(ref).GroupKind(), Namespace: policy.Namespace, Name: ref.Name}
}

func (o *editOptions) readSavedPolicy(cmd *cobra.Command, name string) (*v1alpha1.ScalingPolicy, error) {
	set, err := manifest.Read([]string{o.file}, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	namespace := o.cluster.givenNamespace()
	found := slices.DeleteFunc(set.Objects, func(one manifest.Object) bool {
		return one.GroupKind() != v1alpha1.GroupVersion.WithKind("ScalingPolicy").GroupKind() ||
			name != "" && one.Name != name || namespace != "" && one.Namespace != "" && one.Namespace != namespace
	})
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("%s holds no such ScalingPolicy; save one with: kubectl get scalingpolicy NAME -o yaml", o.file)
	case 1:
		policy := &v1alpha1.ScalingPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
		return policy, found[0].Into(policy)
	}
	return nil, fmt.Errorf("%s holds %d policies, such as %s and %s; choose one by its name and -n", o.file, len(found), found[0], found[1])
}

// editRecommendation is what a policy's status recommends.
type editRecommendation struct {
	manifests.Size
	// forGit says that spec.gitops has settled whether Git states the replicas.
	forGit bool
}

func recommendationToEdit(policy *v1alpha1.ScalingPolicy) (editRecommendation, error) {
	status := &policy.Status
	switch {
	case status.ObservedGeneration != 0 && status.ObservedGeneration < policy.Generation:
		return editRecommendation{}, fmt.Errorf("policy %s has changed since its recommendation was made; wait for the controller, then try again", policy.Name)
	case status.GitOps != nil && status.GitOps.Recommended != nil:
		return editRecommendation{manifests.Size{Replicas: status.GitOps.Recommended.Replicas, Containers: status.GitOps.Recommended.Containers}, true}, nil
	case status.WholeDay != nil:
		return editRecommendation{manifests.Size{Replicas: status.WholeDay.Replicas, Containers: status.WholeDay.Containers}, false}, nil
	case status.Recommendation != nil:
		// A policy that was saved from an earlier release has nothing else.
		return editRecommendation{manifests.Size{Replicas: &status.Recommendation.Replicas, Containers: status.Recommendation.Containers}, false}, nil
	}
	return editRecommendation{}, fmt.Errorf("policy %s has no recommendation in its status; take the policy from a cluster where the controller has evaluated it", policy.Name)
}

// toWrite keeps what the policy manages and the repository has a place for, and says what it leaves out.
func (r editRecommendation) toWrite(policy *v1alpha1.ScalingPolicy, have manifests.Declaration, withReplicas bool, say func(string, ...any)) (wanted manifests.Size, err error) {
	for _, size := range manifests.Managed(&policy.Spec, r.Containers) {
		if stated := workload.FindSize(have.Containers, size.Name); stated != nil {
			// A limit that Git does not have is not added, unless it may be the default of a chart that is elsewhere.
			maps.DeleteFunc(size.Limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
				_, has := stated.Limits[name]
				return !has && !have.Partial
			})
			wanted.Containers = append(wanted.Containers, size)
		} else {
			say("Left out container %s: %s.", size.Name, asFlags.Replace(have.LeftOut[size.Name]))
		}
	}
	scales := policy.Spec.Replicas != nil
	switch {
	case withReplicas && policy.Status.Adopted != nil && !scales:
		return wanted, fmt.Errorf("policy %s adopts %s %s, so the manifest should declare no replicas; leave --replicas out", policy.Name, policy.Status.Adopted.Kind, policy.Status.Adopted.Name)
	case withReplicas && !scales:
		return wanted, fmt.Errorf("policy %s has no spec.replicas, so it recommends no replicas; leave --replicas out", policy.Name)
	case withReplicas && r.Replicas == nil && !r.forGit:
		return wanted, fmt.Errorf("policy %s recommends no replicas, because another autoscaler sets them; leave --replicas out", policy.Name)
	case withReplicas && r.Replicas == nil:
		return wanted, fmt.Errorf("policy %s recommends no replicas for Git; set spec.gitops.baselineReplicas, or leave --replicas out", policy.Name)
	case withReplicas && *r.Replicas < 1:
		return wanted, fmt.Errorf("policy %s recommends %d replicas, which in Git would stop the workload; leave --replicas out", policy.Name, *r.Replicas)
	case withReplicas, r.forGit:
		wanted.Replicas = r.Replicas
	case scales && policy.Spec.Mode != v1alpha1.ModeApply && len(wanted.Containers) > 0 && r.Replicas != nil && *r.Replicas > *cmp.Or(have.Replicas, new(int32(1))):
		// Nothing would add the pods that the size depends on.
		return wanted, fmt.Errorf("the recommended size is for %d replicas, more than %s declares; add --replicas to write both", *r.Replicas, have.Place)
	}
	return wanted, nil
}
