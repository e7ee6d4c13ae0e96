// Package declared finds what a repository declares for a workload, and edits it so that only the
// changed values differ. It reads nothing but the file system that it is given, and writes nothing.
package declared

import (
	"errors"
	"io/fs"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// Size is a replica count and the containers' CPU and memory. What is nil or absent is not stated.
type Size struct {
	Replicas   *int32
	Containers []v1alpha1.ContainerSize
}

// Declaration is what a repository says of a workload.
type Declaration struct {
	Size
	// Place says where, for people, as in "the Kustomize overlay apps/production".
	Place string
	// Partial says that what is not stated may come from a chart that is not in the repository, and
	// so is unknown rather than unset.
	Partial bool
}

// Read returns what the repository declares for the target. Its errors name the cause and the fix.
func Read(repository fs.FS, where v1alpha1.GitLocation, target Target) (Declaration, error) {
	return Declaration{}, errors.ErrUnsupported
}

// Edit returns the new contents, by path, of the files that must change for the repository to
// declare what is wanted. It leaves alone what wanted does not state, and never adds or removes a file.
func Edit(repository fs.FS, where v1alpha1.GitLocation, target Target, wanted Size) (map[string][]byte, error) {
	return nil, errors.ErrUnsupported
}
