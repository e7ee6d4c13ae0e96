package gitfixture

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

// pageSize is far under what clients ask for, so that a few requests need paging.
const pageSize = 2

// Local is a Repo on a stand-in for GitHub Enterprise Server or GitLab.
type Local struct {
	*Repo
	// Bare is the repository's folder.
	Bare string

	state sync.Mutex
	pulls []*pull
	// tokens are those that are accepted.
	tokens []string
	appKey *rsa.PublicKey
}

type pull struct {
	Request
	base string
	fork bool
	// commit is the head as it was when the request ended.
	commit   string
	closedAt *time.Time
}

// NewLocal serves files as acme/shop, or on GitLab as acme/retail/shop.
func NewLocal(t testing.TB, provider v1alpha1.GitProvider, files map[string]string) *Local {
	t.Helper()
	root, project, routes := t.TempDir(), "acme/shop", http.NewServeMux()
	l := &Local{Repo: &Repo{t: t, Provider: provider, Token: "token-" + rand.Text()}}
	l.Reviewer, l.tokens = localReviewer{l}, []string{l.Token}
	if provider == v1alpha1.ProviderGitLab {
		project = "acme/retail/shop"
		l.routeGitLab(routes, project)
	} else {
		l.routeGitHub(routes, project)
	}
	l.Bare = filepath.Join(root, project+".git")
	if out, err := gitCommand(t, root, "init", "--bare", "--template=", "--initial-branch=main", l.Bare).CombinedOutput(); err != nil {
		t.Fatalf("git init: %v\n%s", err, out)
	}
	backend := &cgi.Handler{Path: testenv.Tool(t, "git"), Args: []string{"-c", "receive.fsckObjects=true", "http-backend"},
		Env: append(gitEnvironment(), "GIT_PROJECT_ROOT="+root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=someone")}
	routes.HandleFunc("/"+project+".git/", func(w http.ResponseWriter, request *http.Request) {
		l.state.Lock()
		user, password, _ := request.BasicAuth()
		known := user != "" && slices.Contains(l.tokens, password)
		l.state.Unlock()
		if !known {
			http.Error(w, "Invalid username or token.", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, request)
	})
	l.serve(project, routes)
	l.seed(l.Bare, files)
	return l
}

// AddFromFork opens a request from a stranger's branch of the given name.
func (l *Local) AddFromFork(head, body string) {
	l.state.Lock()
	defer l.state.Unlock()
	l.pulls = append(l.pulls, &pull{Request: Request{Number: int64(len(l.pulls) + 1), Head: head, Body: body, Open: true}, base: "main", fork: true})
}

// answer is a status with what to send as JSON.
type answer struct {
	status int
	body   any
}

type object = map[string]any

// api serves a route to those with a token.
func (l *Local) api(tokenOf func(*http.Request) string, handle func(http.ResponseWriter, *http.Request) answer) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		l.state.Lock()
		defer l.state.Unlock()
		reply := answer{http.StatusUnauthorized, object{"message": "Bad credentials"}}
		if slices.Contains(l.tokens, tokenOf(request)) {
			reply = handle(w, request)
		}
		reply.send(w)
	}
}

func (a answer) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(a.status)
	_ = json.NewEncoder(w).Encode(a.body) // The client may have gone.
}

func (l *Local) tip(branch string) string {
	out, _ := gitCommand(l.t, l.Bare, "rev-parse", "--verify", "--quiet", "refs/heads/"+branch).Output() // A missing branch has none.
	return strings.TrimSpace(string(out))
}

func (l *Local) headOf(p *pull) string {
	if p.Open && !p.fork {
		return l.tip(p.Head)
	}
	return p.commit
}

func (l *Local) conflicts(p *pull) bool {
	return p.Open && !p.fork && gitCommand(l.t, l.Bare, "merge-tree", "--write-tree", p.base, p.Head).Run() != nil
}

// create returns nil if a branch is missing or already has an open request, as both hosts do.
func (l *Local) create(head, base, title, body string) *pull {
	if title == "" || l.tip(head) == "" || l.tip(base) == "" ||
		slices.ContainsFunc(l.pulls, func(p *pull) bool { return p.Open && !p.fork && p.Head == head && p.base == base }) {
		return nil
	}
	l.pulls = append(l.pulls, &pull{Request: Request{Number: int64(len(l.pulls) + 1), Title: title, Body: body, Head: head, Open: true}, base: base})
	return l.pulls[len(l.pulls)-1]
}

func (l *Local) numbered(request *http.Request) *pull {
	if number, err := strconv.Atoi(request.PathValue("number")); err == nil && number >= 1 && number <= len(l.pulls) {
		return l.pulls[number-1]
	}
	return nil
}

func (l *Local) setOpen(p *pull, open bool) {
	p.commit, p.Open, p.closedAt = l.headOf(p), open, nil
	if !open {
		p.closedAt = new(time.Now())
	}
}

// page lists the matching requests newest first, and links to the next page as both hosts do.
func (l *Local) page(w http.ResponseWriter, request *http.Request, matches func(*pull) bool, render func(*pull) object) answer {
	var all []*pull
	for _, p := range slices.Backward(l.pulls) {
		if matches(p) {
			all = append(all, p)
		}
	}
	query := request.URL.Query()
	page, _ := strconv.Atoi(query.Get("page"))
	page = max(page, 1)
	if page*pageSize < len(all) {
		query.Set("page", strconv.Itoa(page+1))
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, l.ServerURL, request.URL.EscapedPath(), query.Encode()))
		if l.Provider == v1alpha1.ProviderGitLab {
			w.Header().Set("X-Next-Page", query.Get("page"))
		}
	}
	listed := []object{}
	for _, p := range all[min((page-1)*pageSize, len(all)):min(page*pageSize, len(all))] {
		listed = append(listed, render(p))
	}
	return answer{http.StatusOK, listed}
}

type localReviewer struct{ *Local }

func (l localReviewer) Requests() (requests []Request) {
	l.state.Lock()
	defer l.state.Unlock()
	for _, p := range l.pulls {
		if !p.fork {
			requests = append(requests, p.Request)
		}
	}
	return requests
}

func (l localReviewer) Merge(number int64) {
	l.t.Helper()
	l.state.Lock()
	defer l.state.Unlock()
	p := l.pulls[number-1]
	l.Checkout(p.base)
	l.Git("fetch", "--quiet", "origin", p.Head)
	l.Git("merge", "--quiet", "--squash", "FETCH_HEAD")
	l.Push(p.base, nil)
	l.setOpen(p, false)
	p.Merged = true
}

func (l localReviewer) SetOpen(number int64, open bool) {
	l.state.Lock()
	defer l.state.Unlock()
	l.setOpen(l.pulls[number-1], open)
}

func (l localReviewer) SetBody(number int64, body string) {
	l.state.Lock()
	defer l.state.Unlock()
	l.pulls[number-1].Body = body
}
