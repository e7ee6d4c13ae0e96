package gitfixture

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// routeGitLab follows https://docs.gitlab.com/api/merge_requests.
func (l *Local) routeGitLab(routes *http.ServeMux, project string) {
	merges, notFound := "/api/v4/projects/"+url.PathEscape(project)+"/merge_requests", answer{http.StatusNotFound, object{"message": "404 Not found"}}
	token := func(request *http.Request) string { return request.Header.Get("Private-Token") }
	type fields struct {
		Title, Description string
		Source             string `json:"source_branch"`
		Target             string `json:"target_branch"`
		StateEvent         string `json:"state_event"`
	}
	routes.HandleFunc("GET "+merges, l.api(token, func(w http.ResponseWriter, request *http.Request) answer {
		query := request.URL.Query()
		return l.page(w, request, func(p *pull) bool {
			return (p.Open || query.Get("state") != "opened") && cmp.Or(query.Get("source_branch"), p.Head) == p.Head && cmp.Or(query.Get("target_branch"), p.base) == p.base
		}, l.gitLabMerge)
	}))
	routes.HandleFunc("POST "+merges, l.api(token, func(_ http.ResponseWriter, request *http.Request) answer {
		var sent fields
		if json.NewDecoder(request.Body).Decode(&sent) == nil {
			if p := l.create(sent.Source, sent.Target, sent.Title, sent.Description); p != nil {
				return answer{http.StatusCreated, l.gitLabMerge(p)}
			}
		}
		return answer{http.StatusConflict, object{"message": []string{"Another open merge request already exists for this source branch"}}}
	}))
	routes.HandleFunc("GET "+merges+"/{number}", l.api(token, func(_ http.ResponseWriter, request *http.Request) answer {
		if p := l.numbered(request); p != nil {
			return answer{http.StatusOK, l.gitLabMerge(p)}
		}
		return notFound
	}))
	routes.HandleFunc("PUT "+merges+"/{number}", l.api(token, func(_ http.ResponseWriter, request *http.Request) answer {
		var sent fields
		p := l.numbered(request)
		if p == nil || json.NewDecoder(request.Body).Decode(&sent) != nil {
			return notFound
		}
		p.Title, p.Body = cmp.Or(sent.Title, p.Title), cmp.Or(sent.Description, p.Body)
		if sent.StateEvent != "" {
			l.setOpen(p, sent.StateEvent == "reopen")
		}
		return answer{http.StatusOK, l.gitLabMerge(p)}
	}))
}

func (l *Local) gitLabMerge(p *pull) object {
	merge := object{
		"id": 1000 + p.Number, "iid": p.Number, "web_url": fmt.Sprintf("%s/acme/retail/shop/-/merge_requests/%d", l.ServerURL, p.Number),
		"title": p.Title, "description": p.Body, "source_branch": p.Head, "target_branch": p.base, "sha": l.headOf(p), "has_conflicts": l.conflicts(p),
		"project_id": 1, "source_project_id": 1, "target_project_id": 1, "state": "opened", "labels": []string{},
	}
	if p.fork {
		merge["source_project_id"] = 2
	}
	if p.Merged {
		merge["state"], merge["merged_at"] = "merged", p.closedAt
	} else if !p.Open {
		merge["state"], merge["closed_at"] = "closed", p.closedAt
	}
	return merge
}
