package repo

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"
)

// Snapshot is one commit's files, as an fs.FS. Symbolic links are listed but do not open, and
// submodules are absent.
type Snapshot struct {
	Branch string
	Commit plumbing.Hash

	root    plumbing.Hash
	objects map[plumbing.Hash]plumbing.EncodedObject
	folders map[plumbing.Hash]*folder
	// bytes is the memory held.
	bytes int64
}

type folder struct {
	entries []object.TreeEntry
	// byName holds the places of the visible entries, in the order of their names.
	byName []int32
	// bytes is the size as checked out, where a folder that occurs twice counts twice.
	bytes int64
}

// newSnapshot keeps only the objects that the commit's files need.
func newSnapshot(from *memory.Storage, branch string, hash plumbing.Hash, budget *Budget) (*Snapshot, error) {
	commit, err := object.GetCommit(from, hash)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{
		Branch: branch, Commit: hash, root: commit.TreeHash,
		objects: map[plumbing.Hash]plumbing.EncodedObject{}, folders: map[plumbing.Hash]*folder{},
	}
	_, err = s.takeFolder(from, s.root, budget)
	return s, err
}

func (s *Snapshot) take(from *memory.Storage, kind plumbing.ObjectType, hash plumbing.Hash) (bytes int64, err error) {
	found, err := from.EncodedObject(kind, hash)
	if err != nil {
		return 0, err
	}
	if s.objects[hash] == nil {
		s.objects[hash], s.bytes = found, s.bytes+found.Size()+objectOverhead
	}
	return found.Size() + objectOverhead, nil
}

func (s *Snapshot) takeFolder(from *memory.Storage, hash plumbing.Hash, budget *Budget) (bytes int64, err error) {
	if known := s.folders[hash]; known != nil {
		return known.bytes, nil
	}
	bytes, err = s.take(from, plumbing.TreeObject, hash)
	if err != nil {
		return 0, err
	}
	var tree object.Tree
	if err := tree.Decode(s.objects[hash]); err != nil {
		return 0, err
	}
	for _, entry := range tree.Entries {
		var size int64
		switch entry.Mode {
		case filemode.Submodule:
		case filemode.Dir:
			size, err = s.takeFolder(from, entry.Hash, budget)
		default:
			size, err = s.take(from, plumbing.BlobObject, entry.Hash)
		}
		if err != nil {
			return 0, err
		}
		bytes += size
		if bytes > budget.each {
			return 0, budget.tooLarge()
		}
	}
	s.folders[hash] = newFolder(tree.Entries, bytes)
	return bytes, nil
}

func newFolder(entries []object.TreeEntry, bytes int64) *folder {
	f := &folder{entries: entries, bytes: bytes}
	for i, entry := range entries {
		if visible(entry) {
			f.byName = append(f.byName, int32(i))
		}
	}
	slices.SortStableFunc(f.byName, func(a, b int32) int { return strings.Compare(entries[a].Name, entries[b].Name) })
	return f
}

func visible(entry object.TreeEntry) bool {
	return entry.Mode != filemode.Submodule && fs.ValidPath(entry.Name) && entry.Name != "." && !strings.Contains(entry.Name, "/")
}

var errSymbolicLink = errors.New("is a symbolic link, which is not followed")

func (s *Snapshot) find(name string) (object.TreeEntry, error) {
	entry := object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: s.root}
	if !fs.ValidPath(name) {
		return entry, fs.ErrInvalid
	}
	if name == "." {
		return entry, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if entry.Mode != filemode.Dir {
			return entry, fs.ErrNotExist
		}
		in := s.folders[entry.Hash]
		i, found := slices.BinarySearchFunc(in.byName, part, func(at int32, name string) int { return strings.Compare(in.entries[at].Name, name) })
		if !found {
			return entry, fs.ErrNotExist
		}
		entry = in.entries[in.byName[i]]
		if entry.Mode == filemode.Symlink {
			return entry, errSymbolicLink
		}
	}
	return entry, nil
}

func (s *Snapshot) Open(name string) (fs.File, error) {
	entry, err := s.find(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	opened := &file{info: s.infoOf(entry)}
	if entry.Mode != filemode.Dir {
		opened.content, err = s.objects[entry.Hash].Reader()
		return opened, err
	}
	for _, child := range s.folders[entry.Hash].entries {
		if visible(child) {
			opened.children = append(opened.children, fs.FileInfoToDirEntry(s.infoOf(child)))
		}
	}
	return opened, nil
}

func (s *Snapshot) infoOf(entry object.TreeEntry) info {
	return info{entry, s.objects[entry.Hash].Size()}
}

// file has either content or children.
type file struct {
	info     info
	content  io.Reader
	children []fs.DirEntry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *file) Close() error               { return nil }

func (f *file) Read(into []byte) (int, error) {
	if f.content == nil {
		return 0, &fs.PathError{Op: "read", Path: f.info.Name(), Err: errors.New("is a folder")}
	}
	return f.content.Read(into)
}

func (f *file) ReadDir(n int) ([]fs.DirEntry, error) {
	switch {
	case f.content != nil:
		return nil, &fs.PathError{Op: "readdir", Path: f.info.Name(), Err: errors.New("is not a folder")}
	case n <= 0:
		n = len(f.children)
	case len(f.children) == 0:
		return nil, io.EOF
	}
	listed := f.children[:min(n, len(f.children))]
	f.children = f.children[len(listed):]
	return listed, nil
}

type info struct {
	entry object.TreeEntry
	size  int64
}

func (i info) Name() string     { return i.entry.Name }
func (i info) Size() int64      { return i.size }
func (i info) IsDir() bool      { return i.entry.Mode == filemode.Dir }
func (info) ModTime() time.Time { return time.Time{} }
func (info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	mode, _ := i.entry.Mode.ToOSFileMode() // An unknown mode is a plain file's.
	return mode
}
