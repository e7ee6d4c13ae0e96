package doctor

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
)

// engineIndex spares a look at every engine for every workload, in a cluster with an Application for each.
type engineIndex struct {
	byObject map[objectKey][]int
	// byMark is by each name that a workload's marks may give an engine.
	byMark map[string][]int
	// byFolder is by the paths in Git, between slashes, and byNamespace by the namespace that is deployed to.
	// They and unsettled have only the engines that may deploy anything.
	byFolder, byNamespace map[string][]int
	unsettled             []int
}

func indexEngines(engines []*engine) engineIndex {
	x := engineIndex{byObject: map[objectKey][]int{}, byMark: map[string][]int{}, byFolder: map[string][]int{}, byNamespace: map[string][]int{}}
	for i, e := range engines {
		for key := range e.deploys {
			x.byObject[key] = append(x.byObject[key], i)
		}
		for _, mark := range e.marks() {
			x.byMark[mark] = append(x.byMark[mark], i)
		}
		if e.settled() {
			continue
		}
		x.unsettled, x.byNamespace[e.destination()] = append(x.unsettled, i), append(x.byNamespace[e.destination()], i)
		for _, source := range append([]sourcePath{e.Spec.Source, {e.Spec.Path}}, e.Spec.Sources...) {
			if folder := path.Clean("/"+source.Path) + "/"; source.Path != "" {
				x.byFolder[folder] = append(x.byFolder[folder], i)
			}
		}
	}
	return x
}

// marks are the names by which a workload may refer to the object. Argo CD writes namespace_name for an
// Application outside its own namespace.
func (e *engine) marks() []string {
	return []string{e.Name, e.Namespace + "/" + e.Name, e.Namespace + "_" + e.Name}
}

// settled says that all of the engine's workloads are listed in its status, or marked.
func (e *engine) settled() bool {
	return len(e.deploys) > 0 || e.kind() == conflict.EngineFluxHelmRelease
}

// destination is empty for an engine that deploys to any namespace.
func (e *engine) destination() string {
	return cmp.Or(e.Spec.Destination.Namespace, e.Spec.TargetNamespace)
}

// engineOf finds what deploys a workload. sure is false for a manifest that only shares a
// namespace with it.
func (s *Snapshot) engineOf(w *target, p conflict.Provenance) (e *engine, sure bool) {
	if listing := s.engineIndex.byObject[keyOf(&w.Object)]; len(listing) > 0 {
		return s.engines[listing[0]], true
	}
	if p.Engine != "" {
		e = s.engineMarked(p.Source, func(e *engine) bool { return e.kind() == p.Engine })
		return e, e != nil
	}
	// Before 3.0, Argo CD marked what it deployed with this label alone.
	e = s.engineMarked(w.Labels["app.kubernetes.io/instance"], func(e *engine) bool {
		return e.kind() == conflict.EngineArgoCD && !e.settled() && (e.destination() == "" || e.destination() == w.Namespace || w.omitsNamespace)
	})
	if e != nil || stored(&w.Object) {
		return e, e != nil
	}
	if covering := s.engineCovering(s.locations[keyOf(&w.Object)]); covering != nil {
		return covering, true
	}
	return s.engineBeside(w), false
}

// engineMarked returns the first engine that a mark names and that fits. A manifest may be applied in any namespace.
func (s *Snapshot) engineMarked(mark string, fits func(*engine) bool) *engine {
	for _, i := range inOrder(s.engineIndex.byMark[mark], s.engineIndex.byMark[path.Base(mark)]) {
		if e := s.engines[i]; fits(e) && (slices.Contains(e.marks(), mark) || !stored(&e.Object) && path.Base(mark) == e.Name) {
			return e
		}
	}
	return nil
}

// engineCovering returns the first engine with a path in Git under which a file lies.
func (s *Snapshot) engineCovering(file string) *engine {
	first, folders := len(s.engines), strings.Split(filepath.ToSlash(filepath.Dir(file)), "/")
	for from := range folders {
		for to := from; to < len(folders); to++ {
			if found := s.engineIndex.byFolder["/"+strings.Join(folders[from:to+1], "/")+"/"]; len(found) > 0 {
				first = min(first, found[0])
			}
		}
	}
	if first == len(s.engines) {
		return nil
	}
	return s.engines[first]
}

// engineBeside returns an engine that deploys to the workload's namespace. Of several, one that has provided for the
// workload is the likeliest.
func (s *Snapshot) engineBeside(w *target) (found *engine) {
	places := s.engineIndex.unsettled
	if !w.omitsNamespace {
		places = inOrder(s.engineIndex.byNamespace[""], s.engineIndex.byNamespace[w.Namespace])
	}
	for _, i := range slices.Backward(places) {
		found = s.engines[i]
		if s.leavesReplicas(found, w) {
			break
		}
	}
	return found
}

func inOrder(a, b []int) []int {
	places := slices.Concat(a, b)
	slices.Sort(places)
	return places
}
