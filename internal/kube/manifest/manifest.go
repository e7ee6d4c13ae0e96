// Package manifest reads Kubernetes objects from files, folders and standard input, as people save
// them. Each object remembers its file and line.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/internal/format/textfile"
)

// Limits on what is read. Parsed YAML takes about thirty times its size in memory.
const (
	MaxFileBytes  = 32 << 20
	MaxTotalBytes = 64 << 20
	MaxFiles      = 20_000
)

// Stdin is the path that stands for standard input, and stdinName its name in messages.
const (
	Stdin     = "-"
	stdinName = "<stdin>"
)

var errTooMuch = fmt.Errorf("over the limit of %d files or %d MiB in all; name fewer folders at a time", MaxFiles, MaxTotalBytes>>20)

// Set is what some paths hold.
type Set struct {
	// Objects are in the order of the paths, and within a folder in the order of the files' names.
	Objects []Object
	// Skipped has a sentence for the user on each thing in a folder that may hold objects but was not read.
	Skipped []string
}

// Read reads each path: a file of any name, Stdin, or a folder. Of a folder it reads the .yaml, .yml
// and .json files at any depth, but not hidden ones or a Helm chart's templates.
//
// The error has a line for each bad file or document, with its name, line and cause. The Set then still holds the
// objects of the good ones.
func Read(paths []string, stdin io.Reader) (Set, error) {
	r := reader{stdin: stdin, seen: map[string]bool{}}
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return Set{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	return r.set, errors.Join(r.problems...)
}

// BadFiles splits an error of Read into one for each file or document whose content is at fault, and the rest, such as a path that does not exist.
func BadFiles(err error) (files []error, rest error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil, err
	}
	for _, one := range joined.Unwrap() {
		if errors.Is(one, fs.ErrNotExist) {
			rest = errors.Join(rest, one)
		} else {
			files = append(files, one)
		}
	}
	return files, rest
}

type reader struct {
	stdin    io.Reader
	set      Set
	problems []error
	// seen holds the files read, by their real paths, so that one reached twice counts once.
	seen  map[string]bool
	bytes int
}

// readPath, like the methods that it calls, returns only errTooMuch, and collects other problems.
func (r *reader) readPath(root string) error {
	if info, err := os.Stat(root); root == Stdin || err != nil || !info.IsDir() {
		return r.readFile(root)
	}
	// The separator makes the walk enter a root that is a link.
	root = filepath.Clean(root) + string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			r.problems = append(r.problems, err)
		case path == root:
		case entry.IsDir() && r.skipsFolder(path):
			return filepath.SkipDir
		case !entry.IsDir() && !isHidden(path):
			return r.readEntry(path)
		}
		return nil
	})
}

func isHidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

func (r *reader) skipsFolder(path string) bool {
	if filepath.Base(path) != "templates" {
		return isHidden(path)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "Chart.yaml")); err != nil {
		return false
	}
	r.set.Skipped = append(r.set.Skipped, path+": a Helm chart's templates are not read; pipe the output of helm template to -f -")
	return true
}

func (r *reader) readEntry(path string) error {
	info, err := os.Stat(path)
	isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
	switch {
	case err == nil && info.IsDir():
		r.set.Skipped = append(r.set.Skipped, path+": a link to a folder is not followed; name it with -f")
	case isManifest && (err != nil || info.Mode().IsRegular()):
		return r.readFile(path)
	}
	return nil
}

func (r *reader) readFile(path string) error {
	identity := path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		identity, _ = filepath.Abs(target)
	}
	if r.seen[identity] {
		return nil
	}
	r.seen[identity] = true

	name, text, err := r.text(path)
	r.bytes += len(text)
	if r.bytes > MaxTotalBytes || len(r.seen) > MaxFiles {
		return errTooMuch
	}
	objects, problems := []Object(nil), []error{err}
	if err == nil {
		objects, problems = parse(name, text)
	}
	for _, object := range objects {
		// Two objects with no --- between them would pass for the first alone.
		if err := checkKeys(name, object.Node); err == nil {
			r.set.Objects = append(r.set.Objects, object)
		} else if len(problems) < maxBrokenDocuments {
			problems = append(problems, err)
		}
	}
	r.problems = append(r.problems, inFile(name, problems)...)
	return nil
}

func (r *reader) text(path string) (name string, text []byte, err error) {
	if path != Stdin {
		text, err = textfile.ReadFile(path, MaxFileBytes)
		return path, text, err
	}
	text, err = textfile.Read(r.stdin, MaxFileBytes)
	if err != nil {
		err = fmt.Errorf("%s: %w", stdinName, err)
	}
	return stdinName, text, err
}
