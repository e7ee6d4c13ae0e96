package manifest

import (
	"errors"
	"io/fs"
)

// fileError is a fault in a file, whose text names the file already.
type fileError struct {
	error
	file string
}

func (e fileError) Unwrap() error { return e.error }

func inFile(file string, problems []error) (named []error) {
	for _, problem := range problems {
		if problem != nil {
			named = append(named, fileError{problem, file})
		}
	}
	return named
}

// FileOf returns the file or folder that one of BadFiles is about.
func FileOf(err error) string {
	if bad, ok := errors.AsType[fileError](err); ok {
		return bad.file
	}
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return unread.Path
	}
	return ""
}
