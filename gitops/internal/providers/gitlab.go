package providers

import (
	"cmp"
	"context"
	"net/http"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v2"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/auth"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
)

type gitLab struct {
	merges  gitlab.MergeRequestsServiceInterface
	project string
}

// newGitLab leaves the library's limiter on, which paces requests by the host's RateLimit-Limit.
func newGitLab(address auth.Address, token secrets.Value, web *auth.HTTP) (Host, error) {
	client, err := gitlab.NewClient(token.Reveal(), gitlab.WithBaseURL(address.Server.String()+"/api/v4/"), gitlab.WithUserAgent(userAgent),
		gitlab.WithHTTPClient(&http.Client{Transport: web.To(address.Server, maxAnswerBytes)}), gitlab.WithoutRetries())
	if err != nil {
		return nil, err
	}
	return &gitLab{client.MergeRequests, address.Project}, nil
}

func (h *gitLab) Latest(ctx context.Context, between Branches) (*Request, error) {
	found, err := lister(h.page).all(ctx, between)
	return found[between], err
}

func (h *gitLab) page(ctx context.Context, between Branches, page int) (requests []*Request, next int, err error) {
	merges, response, err := h.merges.ListProjectMergeRequests(h.project, &gitlab.ListProjectMergeRequestsOptions{
		State: new("all"), SourceBranch: &between.Head, TargetBranch: &between.Base, ListOptions: gitlab.ListOptions{Page: int64(page), PerPage: 100},
	}, gitlab.WithContext(ctx))
	if err != nil {
		return nil, 0, err
	}
	for _, merge := range merges {
		requests = append(requests, ofGitLab(merge))
	}
	return requests, int(response.NextPage), nil
}

func (h *gitLab) Get(ctx context.Context, number int64) (*Request, error) {
	return fromGitLab(h.merges.GetMergeRequest(h.project, number, nil, gitlab.WithContext(ctx)))
}

func (h *gitLab) Create(ctx context.Context, between Branches, text Text) (*Request, error) {
	return fromGitLab(h.merges.CreateMergeRequest(h.project, &gitlab.CreateMergeRequestOptions{
		Title: &text.Title, Description: &text.Body, SourceBranch: &between.Head, TargetBranch: &between.Base, RemoveSourceBranch: new(true),
	}, gitlab.WithContext(ctx)))
}

func (h *gitLab) Update(ctx context.Context, number int64, text Text) (*Request, error) {
	return fromGitLab(h.merges.UpdateMergeRequest(h.project, number, &gitlab.UpdateMergeRequestOptions{Title: &text.Title, Description: &text.Body}, gitlab.WithContext(ctx)))
}

func (h *gitLab) Close(ctx context.Context, number int64, body string) (*Request, error) {
	return fromGitLab(h.merges.UpdateMergeRequest(h.project, number, &gitlab.UpdateMergeRequestOptions{Description: &body, StateEvent: new("close")}, gitlab.WithContext(ctx)))
}

func fromGitLab(merge *gitlab.MergeRequest, _ *gitlab.Response, err error) (*Request, error) {
	if err != nil {
		return nil, err
	}
	return ofGitLab(&merge.BasicMergeRequest), nil
}

func ofGitLab(merge *gitlab.BasicMergeRequest) *Request {
	request := &Request{
		Number: merge.IID, URL: merge.WebURL, Branches: Branches{Base: merge.TargetBranch}, Body: merge.Description,
		// A request is locked while it is being merged.
		Open: merge.State == "opened" || merge.State == "locked", Merged: merge.State == "merged",
		ClosedAt: ptr.Deref(cmp.Or(merge.MergedAt, merge.ClosedAt), time.Time{}), Conflicts: merge.HasConflicts, Commit: merge.SHA,
	}
	if merge.SourceProjectID == merge.TargetProjectID {
		request.Branches.Head = merge.SourceBranch
	}
	return request
}
