package gitfixture

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// The GitHub App that InstallApp installs.
const (
	AppID          = "7"
	InstallationID = "42"
)

// InstallApp returns the private key of a new GitHub App.
func (l *Local) InstallApp() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		l.t.Fatal(err)
	}
	l.state.Lock()
	defer l.state.Unlock()
	l.appKey = &key.PublicKey
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func bearer(request *http.Request) string {
	return strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
}

// routeGitHub follows https://docs.github.com/rest/pulls/pulls.
func (l *Local) routeGitHub(routes *http.ServeMux, project string) {
	pulls, notFound := "/api/v3/repos/"+project+"/pulls", answer{http.StatusNotFound, object{"message": "Not Found"}}
	type fields struct{ Title, Body, Head, Base, State string }
	routes.HandleFunc("POST /api/v3/app/installations/"+InstallationID+"/access_tokens", l.issueAppToken)
	routes.HandleFunc("GET "+pulls, l.api(bearer, func(w http.ResponseWriter, request *http.Request) answer {
		query := request.URL.Query()
		// The filter is ignored unless it has the form owner:branch.
		owner, head, filtered := strings.Cut(query.Get("head"), ":")
		return l.page(w, request, func(p *pull) bool {
			return (p.Open || query.Get("state") == "all") && cmp.Or(query.Get("base"), p.base) == p.base && (!filtered || owner == "acme" && head == p.Head)
		}, l.gitHubSummary)
	}))
	routes.HandleFunc("POST "+pulls, l.api(bearer, func(_ http.ResponseWriter, request *http.Request) answer {
		var sent fields
		if json.NewDecoder(request.Body).Decode(&sent) == nil {
			if p := l.create(sent.Head, sent.Base, sent.Title, sent.Body); p != nil {
				return answer{http.StatusCreated, l.gitHubPull(p)}
			}
		}
		return answer{http.StatusUnprocessableEntity, object{"message": "Validation Failed", "errors": []object{{"message": "A pull request already exists."}}}}
	}))
	routes.HandleFunc("GET "+pulls+"/{number}", l.api(bearer, func(_ http.ResponseWriter, request *http.Request) answer {
		if p := l.numbered(request); p != nil {
			return answer{http.StatusOK, l.gitHubPull(p)}
		}
		return notFound
	}))
	routes.HandleFunc("PATCH "+pulls+"/{number}", l.api(bearer, func(_ http.ResponseWriter, request *http.Request) answer {
		var sent fields
		p := l.numbered(request)
		if p == nil || json.NewDecoder(request.Body).Decode(&sent) != nil {
			return notFound
		}
		p.Title, p.Body = cmp.Or(sent.Title, p.Title), cmp.Or(sent.Body, p.Body)
		if sent.State != "" {
			l.setOpen(p, sent.State == "open")
		}
		return answer{http.StatusOK, l.gitHubPull(p)}
	}))
}

func (l *Local) issueAppToken(w http.ResponseWriter, request *http.Request) {
	l.state.Lock()
	defer l.state.Unlock()
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(bearer(request), &claims, func(*jwt.Token) (any, error) { return l.appKey, nil }, jwt.WithValidMethods([]string{"RS256"}))
	if err != nil || claims.Issuer != AppID {
		answer{http.StatusUnauthorized, object{"message": "A JSON web token could not be decoded"}}.send(w)
		return
	}
	token := "installation-" + rand.Text()
	l.tokens = append(l.tokens, token)
	answer{http.StatusCreated, object{"token": token, "expires_at": time.Now().Add(time.Hour)}}.send(w)
}

// gitHubSummary is a request as lists have it.
func (l *Local) gitHubSummary(p *pull) object {
	headRepo := 1
	if p.fork {
		headRepo = 2
	}
	summary := object{
		"number": p.Number, "html_url": fmt.Sprintf("%s/acme/shop/pull/%d", l.ServerURL, p.Number), "title": p.Title, "body": p.Body,
		"state": "closed", "closed_at": p.closedAt, "merged_at": nil,
		"head": object{"ref": p.Head, "sha": l.headOf(p), "repo": object{"id": headRepo}}, "base": object{"ref": p.base, "repo": object{"id": 1}},
	}
	if p.Open {
		summary["state"] = "open"
	} else if p.Merged {
		summary["merged_at"] = p.closedAt
	}
	return summary
}

func (l *Local) gitHubPull(p *pull) object {
	whole := l.gitHubSummary(p)
	whole["merged"], whole["mergeable"], whole["mergeable_state"] = p.Merged, true, "clean"
	if l.conflicts(p) {
		whole["mergeable"], whole["mergeable_state"] = false, "dirty"
	}
	return whole
}
