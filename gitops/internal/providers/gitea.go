package providers

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"code.gitea.io/sdk/gitea"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/auth"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
)

// giteaClosedPages bounds the search of closed requests, since Gitea cannot list by branch. One that
// is older is still found by the number in the policy's status.
const giteaClosedPages = 10

// giteaListingAge is for how long one list of the requests serves the searches of all policies, which come together at a start.
const giteaListingAge = time.Minute

// giteaHost is also Forgejo. It is not safe for concurrent use: the library keeps the context in the client.
type giteaHost struct {
	client      *gitea.Client
	owner, name string

	// numbers holds each pair of branches' latest request as of listed, and notListed for those that have been searched for or
	// written to since.
	numbers map[Branches]int64
	listed  time.Time
}

const notListed = -1

func newGitea(server *url.URL, owner, name string, token secrets.Value, web *auth.HTTP) (Host, error) {
	// With no version, the library asks for none. It cannot read all of Forgejo's.
	client, err := gitea.NewClient(server.String(), gitea.SetToken(token.Reveal()), gitea.SetUserAgent(userAgent), gitea.SetGiteaVersion(""),
		gitea.SetHTTPClient(&http.Client{Transport: web.To(server, maxAnswerBytes)}))
	return &giteaHost{client: client, owner: owner, name: name, numbers: map[Branches]int64{}}, err
}

func (h *giteaHost) within(ctx context.Context) *gitea.Client {
	h.client.SetContext(ctx)
	return h.client
}

// Latest takes only the number from the list, and reads the request itself anew.
func (h *giteaHost) Latest(ctx context.Context, between Branches) (*Request, error) {
	if h.numbers[between] == notListed || time.Since(h.listed) > giteaListingAge {
		// No request is between these, so the list does not end early.
		all, err := lister(h.page).all(ctx, Branches{})
		if err != nil {
			return nil, err
		}
		clear(h.numbers)
		for branches, request := range all {
			h.numbers[branches] = request.Number
		}
		h.listed = time.Now()
	}
	number := h.numbers[between]
	h.numbers[between] = notListed
	if number == 0 {
		return nil, nil
	}
	request, err := h.Get(ctx, number)
	if err == nil && request.Branches != between {
		return nil, nil
	}
	return request, err
}

// page gives all open requests, and then under negative page numbers the recently closed ones.
func (h *giteaHost) page(ctx context.Context, _ Branches, page int) (requests []*Request, next int, err error) {
	options := gitea.ListPullRequestsOptions{State: gitea.StateOpen, ListOptions: gitea.ListOptions{Page: page, PageSize: 50}}
	if page < 0 {
		options.State, options.Page, options.Sort = gitea.StateClosed, -page, "recentupdate"
	}
	pulls, response, err := h.within(ctx).ListRepoPullRequests(h.owner, h.name, options)
	if err != nil {
		return nil, 0, err
	}
	for _, pull := range pulls {
		requests = append(requests, ofGitea(ptr.Deref(pull, gitea.PullRequest{})))
	}
	next = response.NextPage
	switch {
	case page > 0 && next == 0:
		next = -1
	case page < 0 && next > giteaClosedPages:
		next = 0
	case page < 0:
		next = -next
	}
	return requests, next, nil
}

func (h *giteaHost) Get(ctx context.Context, number int64) (*Request, error) {
	return fromGitea(h.within(ctx).GetPullRequest(h.owner, h.name, number))
}

func (h *giteaHost) Create(ctx context.Context, between Branches, text Text) (*Request, error) {
	h.numbers[between] = notListed
	return fromGitea(h.within(ctx).CreatePullRequest(h.owner, h.name, gitea.CreatePullRequestOption{Head: between.Head, Base: between.Base, Title: text.Title, Body: text.Body}))
}

func (h *giteaHost) Update(ctx context.Context, number int64, text Text) (*Request, error) {
	return fromGitea(h.within(ctx).EditPullRequest(h.owner, h.name, number, gitea.EditPullRequestOption{Title: text.Title, Body: &text.Body}))
}

func (h *giteaHost) Close(ctx context.Context, number int64, body string) (*Request, error) {
	return fromGitea(h.within(ctx).EditPullRequest(h.owner, h.name, number, gitea.EditPullRequestOption{Body: &body, State: new(gitea.StateClosed)}))
}

func fromGitea(pull *gitea.PullRequest, _ *gitea.Response, err error) (*Request, error) {
	if err != nil {
		return nil, err
	}
	return ofGitea(*pull), nil
}

func ofGitea(pull gitea.PullRequest) *Request {
	head, base := ptr.Deref(pull.Head, gitea.PRBranchInfo{}), ptr.Deref(pull.Base, gitea.PRBranchInfo{})
	request := &Request{
		Number: pull.Index, URL: pull.HTMLURL, Branches: Branches{Base: base.Name}, Body: pull.Body,
		Open: pull.State == gitea.StateOpen, Merged: pull.HasMerged, ClosedAt: ptr.Deref(pull.Closed, time.Time{}), Conflicts: !pull.Mergeable && !pull.Draft,
		// The head's own sha goes on following the branch after a merge.
		CommitRef: fmt.Sprintf("refs/pull/%d/head", pull.Index),
	}
	if head.RepoID == base.RepoID {
		request.Branches.Head = head.Name
	}
	return request
}
