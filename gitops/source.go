package gitops

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/auth"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/giterror"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/providers"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/repo"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
)

// sourceKey has the credentials in it, so that a policy reads only what its own would let it.
type sourceKey struct {
	clone, server, branch string
	provider              v1alpha1.GitProvider
	credentials           [sha256.Size]byte
}

// source is one branch of a repository with its host, shared by the policies that name it.
type source struct {
	key         sourceKey
	credentials auth.Credentials
	web         *auth.HTTP
	login       providers.Login
	// users is guarded by the Proposer's mutex.
	users int

	// lock is a mutex, which a context can stop waiting for, over the rest. Hosts also ask that one user's requests come one at a time.
	lock  chan struct{}
	clone *repo.Clone
	index keptIndex
	// outage is returned to all policies until retryAt, so that none calls a host that is down or has asked for a pause.
	outage  *giterror.Error
	retryAt time.Time
	outages int
}

func newSource(key sourceKey, address auth.Address, credentials *auth.Credentials, budget *repo.Budget) (s *source, err error) {
	s = &source{key: key, credentials: *credentials, lock: make(chan struct{}, 1)}
	s.web, err = auth.NewHTTP(credentials.CA)
	if err != nil {
		return nil, err
	}
	s.login, err = providers.Connect(address, credentials, s.web)
	if err != nil {
		return nil, err
	}
	remote := auth.OverHTTP(address.Clone, s.login.User, s.login.Password, s.web.To(address.Clone, budget.MaxTransfer()))
	if address.Clone.Scheme == "ssh" {
		remote, err = auth.OverSSH(address.Clone, credentials, budget.MaxTransfer())
		if err != nil {
			return nil, err
		}
	}
	s.clone = repo.NewClone(remote, key.branch, budget)
	return s, nil
}

// acquire returns the source for a policy's settings, which the caller must release.
func (p *Proposer) acquire(ctx context.Context, namespace string, spec *v1alpha1.GitOps) (*source, error) {
	address, err := auth.Parse(spec, &p.limits)
	if err != nil {
		return nil, err
	}
	var credentials auth.Credentials
	if spec.SecretRef != nil {
		secret, err := p.secrets.Secret(ctx, namespace, spec.SecretRef.Name)
		if unreadable, ok := errors.AsType[*secrets.Error](err); ok && unreadable.Transient {
			return nil, giterror.New(v1alpha1.ReasonGitUnavailable, "%v.", err)
		} else if err != nil {
			return nil, giterror.Denied("%v.", err)
		}
		credentials = auth.ReadCredentials(secret)
	}
	key := sourceKey{address.Clone.String(), address.Server.String(), spec.Branch, address.Provider, credentials.Fingerprint()}
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sources[key]
	if s == nil {
		s, err = newSource(key, address, &credentials, p.budget)
		if err != nil {
			return nil, err
		}
		s.index.room = p.indexRoom
		p.sources[key] = s
	}
	s.users++
	return s, nil
}

func (p *Proposer) release(s *source) {
	if s == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	if s.users == 0 {
		delete(p.sources, s.key)
		s.index.drop()
		s.clone.Close()
		s.web.Close()
	}
}

// use runs work under the source's lock, and remembers an outage for the other policies.
func (s *source) use(ctx context.Context, timeout, poll time.Duration, work func(context.Context) error) *giterror.Error {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return giterror.Of(ctx.Err())
	}
	if wait := time.Until(s.retryAt); wait > 0 {
		outage := *s.outage
		outage.RetryAfter = wait
		return &outage
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := work(limited)
	if err == nil {
		s.outages = 0
		return nil
	}
	failure := *giterror.Of(err)
	if limited.Err() != nil {
		failure = *giterror.Of(limited.Err())
	}
	failure.Message = s.scrub(limited, failure.Message)
	// A refusal such as 422 concerns one policy, and is no outage of the host.
	policyOnly := failure.Reason == v1alpha1.ReasonGitUnavailable && failure.Status >= 400 && failure.Status < 500
	if failure.Transient() && !policyOnly && ctx.Err() == nil {
		maxWait := poll
		if failure.Reason == v1alpha1.ReasonGitRateLimited {
			maxWait = max(time.Hour, failure.RetryAfter)
		}
		failure.RetryAfter = backOff(max(failure.RetryAfter, firstRetry), s.outages, maxWait)
		s.outage, s.retryAt, s.outages = &failure, time.Now().Add(failure.RetryAfter), s.outages+1
	}
	return &failure
}

// scrub removes the credentials from a text, including a GitHub App's token, which is in no Secret.
func (s *source) scrub(ctx context.Context, text string) string {
	// With an ended context a token that is at hand is returned, and no new one asked for.
	ended, end := context.WithCancel(ctx)
	end()
	token, _ := s.login.Password(ended)
	return s.credentials.Scrub(text, token)
}

const firstRetry = time.Second

func backOff(first time.Duration, failures int, maxWait time.Duration) time.Duration {
	return min(first<<min(failures, 12), maxWait)
}
