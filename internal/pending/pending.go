//go:build pending

// Package pending holds the versions of libraries that packages under way will import.
package pending

import (
	_ "code.gitea.io/sdk/gitea"
	_ "github.com/bradleyfalzon/ghinstallation/v2"
	_ "github.com/go-git/go-git/v5"
	_ "github.com/kedacore/keda/v2/pkg/scaling"
	_ "gitlab.com/gitlab-org/api/client-go/v2"
	_ "sigs.k8s.io/kustomize/api/krusty"
)
