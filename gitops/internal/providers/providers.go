// Package providers reads and writes pull requests on GitHub, GitLab and Gitea, each through its own
// library. None of them retries: the caller starts its whole reconcile again, which repeats no write
// that took effect.
package providers

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/auth"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/giterror"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
)

const (
	// maxAnswerBytes holds a page of requests with long descriptions.
	maxAnswerBytes = 16 << 20
	userAgent      = "trimtab"
)

// Branches are a request's two ends, both in the repository itself.
type Branches struct{ Head, Base string }

// Request is a pull request or a merge request.
type Request struct {
	Number int64
	URL    string
	// Branches has no Head if the request comes from a fork.
	Branches     Branches
	Body         string
	Open, Merged bool
	ClosedAt     time.Time
	// Conflicts says that the host knows that it cannot merge the request.
	Conflicts bool
	// Commit is the last that the request had. Where the host does not say, CommitRef is a reference to it.
	Commit, CommitRef string
}

// Text is what a request says.
type Text struct{ Title, Body string }

// Host is one repository's requests.
type Host interface {
	// Latest returns the open request between two branches, else the newest one, else nil.
	Latest(ctx context.Context, between Branches) (*Request, error)
	Get(ctx context.Context, number int64) (*Request, error)
	Create(ctx context.Context, between Branches, text Text) (*Request, error)
	Update(ctx context.Context, number int64, text Text) (*Request, error)
	// Close also replaces the body, in the same call.
	Close(ctx context.Context, number int64, body string) (*Request, error)
}

// lister lists a page of requests in any state. Pages count from 1, and next is 0 after the last.
type lister func(ctx context.Context, between Branches, page int) (requests []*Request, next int, err error)

// all returns, for each pair of branches in the pages, the open request or else the newest.
func (list lister) all(ctx context.Context, between Branches) (map[Branches]*Request, error) {
	const maxPages = 200
	found := map[Branches]*Request{}
	for page, read := 1, 0; page != 0 && read < maxPages; read++ {
		requests, next, err := list(ctx, between, page)
		if err != nil {
			return nil, err
		}
		for _, request := range requests {
			if best := found[request.Branches]; best == nil || !best.Open && (request.Open || request.Number > best.Number) {
				found[request.Branches] = request
			}
		}
		if own := found[between]; own != nil && own.Open {
			break
		}
		page = next
	}
	return found, nil
}

// Login is how to reach a repository's host.
type Login struct {
	// Host is nil where the repository can only be read, for the reason in ReadOnly.
	Host     Host
	ReadOnly error
	// User and Password are for Git over HTTP.
	User     string
	Password auth.Password
}

// Connect makes no request.
func Connect(address auth.Address, credentials *auth.Credentials, web *auth.HTTP) (Login, error) {
	token := credentials.Token
	login := Login{User: cmp.Or(credentials.Username.Reveal(), "x-access-token"), Password: func(context.Context) (secrets.Value, error) { return token, nil }}
	owner, name, _ := strings.Cut(address.Project, "/")
	isApp := address.Provider == v1alpha1.ProviderGitHub && credentials.AppPrivateKey.Reveal() != ""
	var err error
	switch {
	case address.Unsupported != "":
		login.ReadOnly = giterror.Invalid("%s", auth.NoRequests(address.Unsupported))
	case address.Provider == "":
		login.ReadOnly = giterror.Invalid("Set spec.gitops.provider to GitHub, GitLab or Gitea, whichever %s is.", address.Server.Hostname())
	case token.Reveal() == "" && !isApp:
		login.ReadOnly = giterror.Denied("Opening a pull request needs an access token under token in the Secret that spec.gitops.secretRef names, with SSH too.")
	case address.Provider == v1alpha1.ProviderGitLab:
		login.Host, err = newGitLab(address, token, web)
	case name == "" || strings.Contains(name, "/"):
		login.ReadOnly = giterror.Invalid("%s is not of the form owner/name. If the host is served under a path, give it in spec.gitops.serverURL.", address.Project)
	case address.Provider == v1alpha1.ProviderGitHub:
		login.Host, login.Password, err = newGitHub(address.Server, owner, name, credentials, web)
	default:
		login.Host, err = newGitea(address.Server, owner, name, token, web)
	}
	return login, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	return send(request)
}
