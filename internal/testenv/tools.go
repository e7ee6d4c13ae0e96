// Package testenv runs the real programs that tests and the demo need: an API server with
// Trimtab's CRDs, the controller manager and Prometheus. All of them listen on loopback only.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Path returns the absolute path of a file given relative to the repository's root.
func Path(elem ...string) string {
	return filepath.Join(append([]string{root()}, elem...)...)
}

// root is the nearest folder above the working directory that holds this package. It falls back on
// where this file was compiled, for tests that change directory.
func root() string {
	for dir, err := os.Getwd(); err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testenv")); err == nil {
			return dir
		}
	}
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// FindTool looks for a program in KUBEBUILDER_ASSETS, then in .cache/bin, then on PATH.
func FindTool(name string) (string, error) {
	candidates := []string{Path(".cache", "bin", name), name}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append([]string{filepath.Join(assets, name)}, candidates...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s is not installed: run `make tools`, or set KUBEBUILDER_ASSETS to a folder that has it", name)
}

// Tool returns the path of a program such as kubectl, helm or promtool. A missing program fails
// the test: a skipped test would pass for a checked one.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := FindTool(name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}
