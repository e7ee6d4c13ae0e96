// Package gitfixture serves Git repositories with pull requests on loopback, for tests: real Git behind
// servers that follow GitHub's and GitLab's API documents, or a real Gitea.
package gitfixture

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

// Request is a pull request as a person sees it.
type Request struct {
	Number            int64
	Title, Body, Head string
	Open, Merged      bool
}

// Reviewer is a person at the host's web pages.
type Reviewer interface {
	// Requests lists those of the repository's own branches, oldest first.
	Requests() []Request
	// Merge squashes, and leaves the branch.
	Merge(number int64)
	SetOpen(number int64, open bool)
	SetBody(number int64, body string)
}

// Repo is a repository with the branch main, served over HTTPS under a CA of its own.
type Repo struct {
	Reviewer
	Provider v1alpha1.GitProvider
	// URL is for cloning, and ServerURL is the host's.
	URL, ServerURL string
	Token, CA      string

	t testing.TB
	// work is a person's checkout, which reaches the repository by another way than URL.
	work string

	mu        sync.Mutex
	calls     []string
	intercept func(http.ResponseWriter, *http.Request, http.Handler)
}

func (r *Repo) serve(project string, host http.Handler) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.calls = append(r.calls, request.Method+" "+request.URL.RequestURI())
		intercept := r.intercept
		r.mu.Unlock()
		if intercept != nil {
			intercept(w, request, host)
		} else {
			host.ServeHTTP(w, request)
		}
	}))
	r.t.Cleanup(server.Close)
	r.ServerURL, r.URL = server.URL, server.URL+"/"+project+".git"
	r.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// Intercept puts a handler before the host, or with nil removes it.
func (r *Repo) Intercept(handle func(w http.ResponseWriter, request *http.Request, host http.Handler)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = handle
}

// Calls returns the requests so far, as in "GET /path?query", that contain the text.
func (r *Repo) Calls(containing string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(call string) bool { return !strings.Contains(call, containing) })
}

// Writes returns the calls that could change the repository or a request.
func (r *Repo) Writes() []string {
	return slices.DeleteFunc(r.Calls(""), func(call string) bool {
		return strings.HasPrefix(call, "GET ") || strings.HasSuffix(call, "/git-upload-pack") || strings.HasSuffix(call, "/access_tokens")
	})
}

// Polls counts the times that the repository's references were asked for.
func (r *Repo) Polls() int { return len(r.Calls("service=git-upload-pack")) }

func gitCommand(t testing.TB, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "git"), args...)
	cmd.Dir, cmd.Env = dir, gitEnvironment()
	return cmd
}

func gitEnvironment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Ada", "GIT_AUTHOR_EMAIL=ada@example.com", "GIT_COMMITTER_NAME=Ada", "GIT_COMMITTER_EMAIL=ada@example.com",
	}
}

// Git runs git in the person's checkout, whose remote is origin.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	var complaints strings.Builder
	cmd := gitCommand(r.t, r.work, args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %q: %v\n%s", args, err, &complaints)
	}
	return string(out)
}

func (r *Repo) seed(origin string, files map[string]string) {
	r.t.Helper()
	r.work = r.t.TempDir()
	r.Git("init", "--quiet", "--template=", "--initial-branch=main")
	r.Git("remote", "add", "origin", origin)
	r.Push("main", files)
}

// Checkout brings the person's checkout to a branch's tip, and returns its folder.
func (r *Repo) Checkout(branch string) string {
	r.t.Helper()
	r.Git("fetch", "--quiet", "origin", branch)
	r.Git("checkout", "--quiet", "--detach", "FETCH_HEAD")
	return r.work
}

// Push commits files on top of the checkout, with further flags for git commit, and forces the branch to the result.
func (r *Repo) Push(branch string, files map[string]string, flags ...string) {
	r.t.Helper()
	for name, content := range files {
		path := filepath.Join(r.work, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			r.t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			r.t.Fatal(err)
		}
	}
	if len(flags) == 0 {
		flags = []string{"--message=Change by hand"}
	}
	r.Git("add", "--all")
	r.Git(append([]string{"commit", "--quiet"}, flags...)...)
	r.Git("push", "--quiet", "--force", "origin", "HEAD:refs/heads/"+branch)
}

// Commit adds a person's commit to a branch.
func (r *Repo) Commit(branch string, files map[string]string) {
	r.t.Helper()
	r.Checkout(branch)
	r.Push(branch, files)
}

// File returns a file at a branch's tip.
func (r *Repo) File(branch, name string) string {
	r.t.Helper()
	r.Git("fetch", "--quiet", "origin", branch)
	return r.Git("show", "FETCH_HEAD:"+name)
}

// Branches returns each branch's tip, by name.
func (r *Repo) Branches() map[string]string {
	r.t.Helper()
	tips := map[string]string{}
	for line := range strings.Lines(r.Git("ls-remote", "--heads", "origin")) {
		hash, name, _ := strings.Cut(strings.TrimSpace(line), "\trefs/heads/")
		tips[name] = hash
	}
	return tips
}
