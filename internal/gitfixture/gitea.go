package gitfixture

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"code.gitea.io/sdk/gitea"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

const giteaSettings = `RUN_USER = %s
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://127.0.0.1:%[2]s/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %s
SSH_SERVER_HOST_KEYS = %s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 2
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea is a real one, with the user acme. It lists two items a page.
type Gitea struct {
	process    *testenv.Process
	dir, token string
	address    *url.URL
	sshAddress string
	hostKey    ssh.PublicKey
	client     *gitea.Client
}

// StartGitea runs until Stop is called.
func StartGitea(t testing.TB) *Gitea {
	t.Helper()
	dir, dirErr := os.MkdirTemp("", "gitea") //nolint:usetesting // It may outlive the test that starts it.
	web, webErr := testenv.FreeAddress()
	sshAddress, sshErr := testenv.FreeAddress()
	me, userErr := user.Current()
	must(t, errors.Join(dirErr, webErr, sshErr, userErr))
	_, webPort, _ := net.SplitHostPort(web)
	_, sshPort, _ := net.SplitHostPort(sshAddress)
	hostKey, hostKeyText := NewKey(t)
	settings, keyFile := filepath.Join(dir, "app.ini"), filepath.Join(dir, "host.key")
	must(t, os.WriteFile(keyFile, []byte(hostKeyText), 0o600))
	must(t, os.WriteFile(settings, fmt.Appendf(nil, giteaSettings, me.Username, webPort, sshPort, keyFile), 0o600))
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(testenv.Tool(t, "gitea"), append([]string{"--work-path", dir, "--custom-path", dir, "--config", settings}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "USER=" + me.Username}
		return cmd
	}
	var out []byte
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", "acme", "--email", "acme@example.com", "--password", rand.Text(), "--must-change-password=false"},
		{"admin", "user", "generate-access-token", "--username", "acme", "--scopes", "all", "--raw"},
	} {
		var err error
		if out, err = command(args...).CombinedOutput(); err != nil {
			t.Fatalf("gitea %q: %v\n%s", args, err, out)
		}
	}
	words := strings.Fields(string(out))
	g := &Gitea{dir: dir, token: words[len(words)-1], address: &url.URL{Scheme: "http", Host: web}, sshAddress: sshAddress, hostKey: hostKey.PublicKey()}
	var err error
	g.process, err = testenv.StartProcess(command("web"), filepath.Join(dir, "log.txt"))
	must(t, err)
	if err := testenv.Poll(t.Context(), 2*time.Minute, func() (err error) {
		g.client, err = gitea.NewClient(g.address.String(), gitea.SetToken(g.token))
		return err
	}); err != nil {
		said := g.process.LastLines(20)
		g.Stop()
		t.Fatalf("start Gitea: %v\n%s", err, said)
	}
	return g
}

func (g *Gitea) Stop() {
	g.process.Stop()
	_ = os.RemoveAll(g.dir) // It is a temporary folder.
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// NewRepo makes a private repository, behind a proxy that adds TLS and records the calls.
func (g *Gitea) NewRepo(t testing.TB, files map[string]string) *Repo {
	t.Helper()
	name := "shop-" + strings.ToLower(rand.Text()[:8])
	_, _, err := g.client.CreateRepo(gitea.CreateRepoOption{Name: name, Private: true, DefaultBranch: "main"})
	must(t, err)
	r := &Repo{t: t, Provider: v1alpha1.ProviderGitea, Token: g.token, Reviewer: giteaReviewer{t, g.client, name}}
	r.serve("acme/"+name, httputil.NewSingleHostReverseProxy(g.address))
	r.seed(fmt.Sprintf("http://acme:%s@%s/acme/%s.git", g.token, g.address.Host, name), files)
	// Gitea takes note of a push after it has answered.
	testenv.Eventually(t, func() error {
		_, _, err := g.client.GetRepoBranch("acme", name, "main")
		if found, _, _ := g.client.GetRepo("acme", name); found == nil || found.Empty {
			return errors.New("the repository is still empty")
		}
		return err
	})
	return r
}

// DeployKey lets a new key write to a repository, through Gitea's own SSH server.
func (g *Gitea) DeployKey(r *Repo) SSH {
	path := strings.TrimPrefix(r.URL, r.ServerURL)
	key, identity := NewKey(r.t)
	_, _, err := g.client.CreateDeployKey("acme", strings.TrimSuffix(filepath.Base(path), ".git"),
		gitea.CreateKeyOption{Title: "trimtab", Key: string(ssh.MarshalAuthorizedKey(key.PublicKey()))})
	must(r.t, err)
	return SSH{URL: "ssh://git@" + g.sshAddress + path, Identity: identity, KnownHosts: knownhosts.Line([]string{g.sshAddress}, g.hostKey)}
}

type giteaReviewer struct {
	t      testing.TB
	client *gitea.Client
	name   string
}

func (g giteaReviewer) Requests() (requests []Request) {
	for page := 1; page != 0; {
		pulls, response, err := g.client.ListRepoPullRequests("acme", g.name, gitea.ListPullRequestsOptions{State: gitea.StateAll, ListOptions: gitea.ListOptions{Page: page, PageSize: 50}})
		must(g.t, err)
		for _, p := range pulls {
			requests = append(requests, Request{Number: p.Index, Title: p.Title, Body: p.Body, Head: p.Head.Name, Open: p.State == gitea.StateOpen, Merged: p.HasMerged})
		}
		page = response.NextPage
	}
	slices.SortFunc(requests, func(a, b Request) int { return int(a.Number - b.Number) })
	return requests
}

// Merge waits while Gitea checks the request.
func (g giteaReviewer) Merge(number int64) {
	testenv.Eventually(g.t, func() error {
		merged, _, err := g.client.MergePullRequest("acme", g.name, number, gitea.MergePullRequestOption{Style: gitea.MergeStyleSquash})
		if err == nil && !merged {
			return errors.New("the request cannot be merged")
		}
		return err
	})
}

func (g giteaReviewer) SetOpen(number int64, open bool) {
	state := gitea.StateClosed
	if open {
		state = gitea.StateOpen
	}
	_, _, err := g.client.EditPullRequest("acme", g.name, number, gitea.EditPullRequestOption{State: &state})
	must(g.t, err)
}

func (g giteaReviewer) SetBody(number int64, body string) {
	_, _, err := g.client.EditPullRequest("acme", g.name, number, gitea.EditPullRequestOption{Body: &body})
	must(g.t, err)
}
