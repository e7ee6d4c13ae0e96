// Package manifests finds what a repository declares for a workload, and edits it so that only the
// changed values differ. It reads nothing but the file system that it is given, and writes nothing.
package manifests

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// Size is a replica count and the containers' CPU and memory. What is nil or absent is not stated.
type Size struct {
	Replicas   *int32
	Containers []v1alpha1.ContainerSize
}

// Declaration is what a repository says of a workload. It lists just the containers that can be edited.
type Declaration struct {
	Size
	// Place says where, for people, as in "the Kustomize overlay apps/production".
	Place string
	// Partial says that what is not stated may come from a chart that is not in the repository, and
	// so is unknown rather than unset.
	Partial bool
	// LeftOut says why each of the target's other containers cannot be edited.
	LeftOut map[string]string
}

// source is a tree of values that files in the repository add up to.
type source interface {
	fmt.Stringer
	// tree returns the values, with the edits made so far.
	tree() (*yaml.Node, error)
	// set edits files so that the tree has these changes.
	set(changes []yamledit.Change) error
}

// place is where in a source a workload's size is.
type place struct {
	source
	// replicas is nil where noReplicas says why.
	replicas   yamledit.Path
	noReplicas error
	containers []container
	// noContainer says why a container is not listed.
	noContainer func(name string) error
	partial     bool
	// checkOwn, if set, fails where an edit would reach other workloads.
	checkOwn func() error
}

// amountKeys lead from a container's resources to its requests and limits.
var amountKeys = [...]yamledit.Path{
	yamledit.Keys("requests", "cpu"), yamledit.Keys("requests", "memory"), yamledit.Keys("limits", "cpu"), yamledit.Keys("limits", "memory"),
}

type container struct {
	name string
	// keys lead to its amounts, in the order of amountKeys. With flat Helm keys, some may be nil.
	keys [len(amountKeys)]yamledit.Path
}

// inBlock returns a container whose amounts are under a key, in the form that Kubernetes has for them.
func inBlock(name string, resources yamledit.Path) container {
	c := container{name: name}
	for i, key := range amountKeys {
		c.keys[i] = resources.Then(key...)
	}
	return c
}

// blockOf returns the block that has an amount, or the amount's own key if that is flat.
func blockOf(key yamledit.Path) yamledit.Path {
	if len(key) < 2 || !isSection(key[:len(key)-1]) {
		return key
	}
	return key[:len(key)-2]
}

// Read returns what the repository declares for the target. Its errors name the cause and the fix.
func (x *Index) Read(where v1alpha1.GitLocation, target Target) (Declaration, error) {
	p, err := find(newRepository(x), where, target)
	if err != nil {
		return Declaration{}, err
	}
	values, err := p.tree()
	if err != nil {
		return Declaration{}, err
	}
	size, err := p.read(values)
	declared := Declaration{Size: size, Place: p.String(), Partial: p.partial, LeftOut: map[string]string{}}
	for _, name := range target.Containers {
		if workload.FindSize(size.Containers, name) == nil {
			declared.LeftOut[name] = p.noContainer(name).Error()
		}
	}
	return declared, err
}

// Edit returns the new contents, by path, of the files that must change for the repository to
// declare what is wanted. It leaves alone what wanted does not state, and never adds or removes a file.
func (x *Index) Edit(where v1alpha1.GitLocation, target Target, wanted Size) (map[string][]byte, error) {
	repo := newRepository(x)
	p, err := find(repo, where, target)
	if err != nil {
		return nil, err
	}
	before, err := p.tree()
	if err != nil {
		return nil, err
	}
	changes, err := p.changes(before, wanted)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	if p.checkOwn != nil {
		if err := p.checkOwn(); err != nil {
			return nil, err
		}
	}
	want, err := yamledit.With(before, changes...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	if err := p.checkLimits(want); err != nil {
		return nil, err
	}
	if err := p.set(changes); err != nil && repo.outOfTime() {
		return nil, fmt.Errorf("%s: %w; set spec.gitops.path to a smaller overlay, or to the file to edit", p, errSlowBuild)
	} else if err != nil {
		return nil, err
	}
	if after, err := p.tree(); err != nil {
		return nil, err
	} else if !yamledit.Equal(after, want) {
		return nil, fmt.Errorf("an edit of %s would change other values too; write the workload's requests and limits out there in full", p)
	}
	return repo.edited, nil
}

// amount is one request or limit.
type amount struct {
	path yamledit.Path
	list corev1.ResourceList
	name corev1.ResourceName
}

func (c container) amounts(size *v1alpha1.ContainerSize) (all []amount) {
	for _, list := range []corev1.ResourceList{size.Requests, size.Limits} {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			all = append(all, amount{c.keys[len(all)], list, name})
		}
	}
	return all
}

// isAmount rules out a negative quantity, and a suffix alone.
var isAmount = regexp.MustCompile(`^\s*\+?[\d.]`)

func (p place) read(values *yaml.Node) (size Size, err error) {
	if node := yamledit.Find(values, p.replicas); p.replicas != nil && !yamlnode.IsNull(node) {
		replicas, err := strconv.ParseUint(strings.TrimSuffix(node.Value, ".0"), 10, 31)
		if err != nil {
			return Size{}, fmt.Errorf("%s has %.40q for replicas; write a whole number there", p, node.Value)
		}
		size.Replicas = new(int32(replicas))
	}
	for _, c := range p.containers {
		one := v1alpha1.ContainerSize{Name: c.name, Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
		for i, a := range c.amounts(&one) {
			node := yamledit.Find(values, a.path)
			if a.path == nil || yamlnode.IsNull(node) {
				continue
			}
			a.list[a.name], err = quantity.Parse(node.Value)
			if err == nil && isAmount.MatchString(node.Value) {
				continue
			}
			return Size{}, fmt.Errorf("%s has %.40q for %s; write an amount there, such as 500m or 256Mi", p, node.Value, field{c.name, i})
		}
		size.Containers = append(size.Containers, one)
	}
	return size, nil
}

// changes compares by value, so that 0.5 is not rewritten as 500m.
func (p place) changes(values *yaml.Node, wanted Size) (changes []yamledit.Change, err error) {
	have, err := p.read(values)
	if err != nil {
		return nil, err
	}
	if wanted.Replicas != nil && !ptr.Equal(have.Replicas, wanted.Replicas) {
		if p.replicas == nil {
			return nil, p.noReplicas
		}
		changes = append(changes, yamledit.Change{Path: p.replicas, Value: yamledit.Number(int(*wanted.Replicas))})
	}
	for _, size := range wanted.Containers {
		i := slices.IndexFunc(p.containers, func(c container) bool { return c.name == size.Name })
		if i < 0 && len(size.Requests)+len(size.Limits) > 0 {
			return nil, p.noContainer(size.Name)
		} else if i < 0 {
			continue
		}
		had := p.containers[i].amounts(&have.Containers[i])
		for j, a := range p.containers[i].amounts(&size) {
			old, wasSet := had[j].list[a.name]
			asked, ok := a.list[a.name]
			if !ok || wasSet && old.Equal(asked) {
				continue
			}
			if asked.Sign() <= 0 {
				return nil, fmt.Errorf("%s is not a valid amount of %s for container %s", &asked, a.name, size.Name)
			}
			if a.path == nil {
				return nil, fmt.Errorf("%s: %w", p, noKey(size.Name, j))
			}
			changes = append(changes, yamledit.Change{Path: a.path, Value: formatQuantity(asked, a.name, yamledit.Find(values, a.path))})
		}
	}
	return changes, nil
}

// formatQuantity writes CPU in the unit that the file has for it, where that is exact.
func formatQuantity(asked resource.Quantity, name corev1.ResourceName, old *yaml.Node) *yaml.Node {
	if name == corev1.ResourceCPU && old != nil && strings.HasSuffix(old.Value, "m") {
		return yamledit.Text(strconv.FormatInt(asked.MilliValue(), 10) + "m")
	}
	return yamledit.Text(asked.String())
}

// checkLimits refuses what the API server would, once the change was merged.
func (p place) checkLimits(values *yaml.Node) error {
	size, err := p.read(values)
	for _, c := range size.Containers {
		for _, name := range workload.Sized {
			request := c.Requests[name]
			if limit, ok := c.Limits[name]; ok && request.Cmp(limit) > 0 {
				return fmt.Errorf("container %s would request %s of %s, above its limit of %s in %s; raise or remove that limit", c.Name, &request, name, &limit, p)
			}
		}
	}
	return err
}
