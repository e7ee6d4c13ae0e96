package providers

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v88/github"
	"golang.org/x/time/rate"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/auth"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/giterror"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
)

type gitHub struct {
	pulls       *github.PullRequestsService
	owner, name string
}

// gitHubAPI is on a host of its own in GitHub's clouds, and under a path on Enterprise Server.
func gitHubAPI(server *url.URL) *url.URL {
	if host := strings.ToLower(server.Host); host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return &url.URL{Scheme: "https", Host: "api." + host}
	}
	return &url.URL{Scheme: server.Scheme, Host: server.Host, Path: server.Path + "/api/v3"}
}

func newGitHub(server *url.URL, owner, name string, credentials *auth.Credentials, web *auth.HTTP) (Host, auth.Password, error) {
	api := gitHubAPI(server)
	direct := web.To(api, maxAnswerBytes)
	token, err := gitHubToken(api, credentials, direct)
	if err != nil {
		return nil, nil, err
	}
	// GitHub asks for a second between requests that change something.
	writes := rate.NewLimiter(rate.Every(time.Second), 1)
	client, err := github.NewClient(
		github.WithURLs(new(api.String()+"/"), nil), github.WithUserAgent(userAgent), github.WithDisableRateLimitCheck(),
		github.WithTransport(roundTripper(func(request *http.Request) (*http.Response, error) {
			present, err := token(request.Context())
			if err == nil && request.Method != http.MethodGet {
				err = writes.Wait(request.Context())
			}
			if err != nil {
				return nil, err
			}
			request = request.Clone(request.Context())
			request.Header.Set("Authorization", "Bearer "+present.Reveal())
			return direct.RoundTrip(request)
		})))
	if err != nil {
		return nil, nil, err
	}
	return &gitHub{client.PullRequests, owner, name}, token, nil
}

// gitHubToken gives an App's installation token, which is renewed before it expires, or else the Secret's own.
func gitHubToken(api *url.URL, credentials *auth.Credentials, through http.RoundTripper) (auth.Password, error) {
	key, fixed := credentials.AppPrivateKey.Reveal(), credentials.Token
	if key == "" {
		return func(context.Context) (secrets.Value, error) { return fixed, nil }, nil
	}
	appID, appErr := strconv.ParseInt(credentials.AppID.Reveal(), 10, 64)
	installationID, installationErr := strconv.ParseInt(credentials.InstallationID.Reveal(), 10, 64)
	app, keyErr := ghinstallation.New(through, appID, installationID, []byte(key))
	if errors.Join(appErr, installationErr, keyErr) != nil {
		return nil, giterror.Denied("A GitHub App needs numbers under githubAppID and githubAppInstallationID in the Secret, and its key in PEM form under githubAppPrivateKey.")
	}
	app.BaseURL = api.String()
	return func(ctx context.Context) (secrets.Value, error) {
		token, err := app.Token(ctx)
		return secrets.NewValue(token), err
	}, nil
}

func (h *gitHub) Latest(ctx context.Context, between Branches) (*Request, error) {
	found, err := lister(h.page).all(ctx, between)
	return found[between], err
}

func (h *gitHub) page(ctx context.Context, between Branches, page int) (requests []*Request, next int, err error) {
	pulls, response, err := h.pulls.List(ctx, h.owner, h.name, &github.PullRequestListOptions{
		State: "all", Head: h.owner + ":" + between.Head, Base: between.Base, ListOptions: github.ListOptions{Page: page, PerPage: 100},
	})
	if err != nil {
		return nil, 0, err
	}
	for _, pull := range pulls {
		requests = append(requests, ofGitHub(pull))
	}
	return requests, response.NextPage, nil
}

func (h *gitHub) Get(ctx context.Context, number int64) (*Request, error) {
	return fromGitHub(h.pulls.Get(ctx, h.owner, h.name, int(number)))
}

func (h *gitHub) Create(ctx context.Context, between Branches, text Text) (*Request, error) {
	return fromGitHub(h.pulls.Create(ctx, h.owner, h.name, &github.NewPullRequest{Title: &text.Title, Body: &text.Body, Head: &between.Head, Base: &between.Base}))
}

func (h *gitHub) Update(ctx context.Context, number int64, text Text) (*Request, error) {
	return fromGitHub(h.pulls.Edit(ctx, h.owner, h.name, int(number), &github.PullRequest{Title: &text.Title, Body: &text.Body}))
}

func (h *gitHub) Close(ctx context.Context, number int64, body string) (*Request, error) {
	return fromGitHub(h.pulls.Edit(ctx, h.owner, h.name, int(number), &github.PullRequest{Body: &body, State: new("closed")}))
}

func fromGitHub(pull *github.PullRequest, _ *github.Response, err error) (*Request, error) {
	if err != nil {
		return nil, err
	}
	return ofGitHub(pull), nil
}

func ofGitHub(pull *github.PullRequest) *Request {
	request := &Request{
		Number: int64(pull.GetNumber()), URL: pull.GetHTMLURL(), Branches: Branches{Base: pull.GetBase().GetRef()}, Body: pull.GetBody(),
		// A list has merged_at, but neither merged nor mergeable.
		Open: pull.GetState() == "open", Merged: !pull.GetMergedAt().IsZero(), ClosedAt: pull.GetClosedAt().Time,
		Conflicts: pull.GetMergeableState() == "dirty", Commit: pull.GetHead().GetSHA(),
	}
	if pull.GetHead().GetRepo().GetID() == pull.GetBase().GetRepo().GetID() {
		request.Branches.Head = pull.GetHead().GetRef()
	}
	return request
}
