package gitops

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/giterror"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/providers"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/repo"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
)

// hostCache saves calls to the host. After a restart it is rebuilt from the host and the policy's status.
type hostCache struct {
	// searched says that the host has been asked for the branch's requests since anything last failed.
	searched bool
	// request is the latest pull request, as last read. Until it is read, hint is the one in the policy's status.
	request *providers.Request
	hint    *v1alpha1.PullRequest
	record  record
	tip     repo.Commit
	parsed  parsed
}

// parsed is a declaration, with what it was read from.
type parsed struct {
	commit plumbing.Hash
	where  v1alpha1.GitLocation
	target manifests.Target
	time   time.Time

	manifests.Declaration
	err error
	// editErr is why the values in refused cannot be written. Finding that out again at each poll could take seconds.
	refused values
	editErr error
}

// retryFailures is how long a failure to read or edit a commit stands. It may have come from a limit of time on a busy node.
const retryFailures = 20 * time.Minute

// reconcile brings the policy's request in line with a job, and records in found what it reads.
func (w *worker) reconcile(ctx context.Context, j *job, found *outcome) *giterror.Error {
	poll := time.Duration(w.limits.PollInterval)
	return w.source.use(ctx, time.Duration(w.limits.Timeout), poll, func(ctx context.Context) (err error) {
		defer func() {
			// What a repository or a host sends must not be able to stop the scaling.
			if cause := recover(); cause != nil {
				err = fmt.Errorf("its answer could not be handled: %v", cause)
			}
			w.searched = w.searched && (err == nil || !giterror.Of(err).Transient())
		}()
		maxAge := poll / 2
		if w.failures > 0 && !w.searched {
			maxAge = min(maxAge, firstRetry)
		}
		wasOpen := w.request != nil && w.request.Open
		s, base, err := w.readState(ctx, j, found, maxAge)
		if err != nil {
			return err
		}
		v := s.decide()
		// The shared clone may be from before a merge, so it is fetched again before a write or a report of a merge.
		if v.writes() || s.request != nil && s.request.Merged && (wasOpen || v.Reason != found.current.Reason) {
			s, base, err = w.readState(ctx, j, found, 0)
			if err != nil {
				return err
			}
			v = s.decide()
		}
		if v.writes() {
			if err := w.act(ctx, s, base, &v); err != nil {
				return err
			}
			w.noteRequest(s, found)
			v = s.decide()
		}
		found.current = v.Finding
		return nil
	})
}

func (w *worker) readState(ctx context.Context, j *job, found *outcome, maxAge time.Duration) (*requestState, *repo.Snapshot, error) {
	clone, login := w.source.clone, &w.source.login
	base, err := clone.Sync(ctx, maxAge)
	w.source.index.expire(base, w.clock.Now())
	if err != nil {
		return nil, nil, err
	}
	s := &requestState{job: j, now: w.clock.Now()}
	if !j.stopping {
		if err := w.readDeclaration(ctx, base, s, found); err != nil {
			return nil, nil, err
		}
	}
	switch {
	case j.hold != "" && (login.Host == nil || w.request == nil && w.hint == nil):
		return s, base, nil
	case login.Host == nil:
		return nil, nil, login.ReadOnly
	}
	// While nothing is open and nothing is to be proposed, the host's API is not called.
	if !w.searched || w.request != nil && (w.request.Open || len(s.pending())+len(s.fix) > 0) {
		if err := w.findRequest(ctx, providers.Branches{Head: j.branch, Base: base.Branch}, s.declared); err != nil {
			return nil, nil, err
		}
	}
	if tip := clone.Tip(j.branch); tip.IsZero() {
		w.tip = repo.Commit{}
	} else if tip != w.tip.Hash {
		w.tip, err = clone.Inspect(ctx, tip)
		if err != nil {
			return nil, nil, err
		}
	}
	w.noteRequest(s, found)
	return s, base, nil
}

func (w *worker) noteRequest(s *requestState, found *outcome) {
	clone, latest := w.source.clone, w.request
	s.request, s.record, s.tip, found.request = latest, w.record, w.tip, nil
	s.edited = !w.tip.Hash.IsZero() && !w.tip.Own
	if latest == nil {
		return
	}
	if latest.Merged && (w.tip.Hash.String() == latest.Commit || w.tip.Hash == clone.Ref(latest.CommitRef)) {
		// Those commits live on in the base branch and the request.
		s.edited = false
	}
	s.conflicts = latest.Conflicts && w.tip.Parent != w.parsed.commit
	state := v1alpha1.PullRequestDeclined
	switch {
	case latest.Open:
		state = v1alpha1.PullRequestOpen
	case latest.Merged:
		state = v1alpha1.PullRequestMerged
	case w.record.Withdrawn:
		state = v1alpha1.PullRequestWithdrawn
	}
	const maxURLLength = 1024
	found.request = &v1alpha1.PullRequest{Number: latest.Number, URL: latest.URL[:min(len(latest.URL), maxURLLength)], State: state}
	if len(w.record.To) > 0 {
		size := w.record.To.size()
		found.request.Proposed = &v1alpha1.GitShape{Replicas: size.Replicas, Containers: size.Containers}
	}
}

func (w *worker) readDeclaration(ctx context.Context, base *repo.Snapshot, s *requestState, found *outcome) error {
	r := &w.parsed
	expired := (r.err != nil || r.editErr != nil) && s.now.Sub(r.time) > retryFailures
	if expired || r.commit != base.Commit || !reflect.DeepEqual(r.where, s.spec.GitLocation) || !reflect.DeepEqual(r.target, s.target) {
		next := parsed{commit: base.Commit, where: s.spec.GitLocation, target: s.target, time: s.now}
		if err := w.search(ctx, s, base, func(index *manifests.Index) { next.Declaration, next.err = index.Read(next.where, next.target) }); err != nil {
			return err
		}
		*r = next
	}
	if r.err != nil {
		found.stated, found.declared, found.containers = nil, nil, nil
		return giterror.New(v1alpha1.ReasonDeclarationUnusable, "%v", r.err)
	}
	found.stated, found.containers, found.partial = valuesOf(r.Replicas, r.Containers), nil, r.Partial
	for _, c := range r.Containers {
		found.containers = append(found.containers, c.Name)
	}
	// The pod template supplies what Git does not state: a chart's defaults, and containers that have no values.
	found.declared = s.template.where(func(key setting) bool { return r.Partial || !found.canSize(key) }).with(found.stated)
	s.declared, s.wanted = found.declared, found.sizable(s.job.wanted)
	for _, c := range s.job.wanted.size().Containers {
		if why, ok := r.LeftOut[c.Name]; ok {
			s.leftOut = append(s.leftOut, fmt.Sprintf("Container %s cannot be edited: %s.", c.Name, why))
		}
	}
	s.fix = found.sizable(s.oomFix).above(s.declared)
	s.undeployed = s.proposes && len(s.declared.where(s.template.has).changedFrom(s.template, s.minChange)) > 0
	return nil
}

// search gives work the index of the source's files, once it is the policy's turn.
func (w *worker) search(ctx context.Context, s *requestState, base *repo.Snapshot, work func(*manifests.Index)) error {
	return w.parsers.run(ctx, s.key.Namespace, func() { w.source.index.use(base, s.now, work) })
}

// edit returns the files that declare these values.
func (w *worker) edit(ctx context.Context, s *requestState, base *repo.Snapshot, to values) (files map[string][]byte, err error) {
	r := &w.parsed
	if r.editErr == nil || !maps.Equal(r.refused, to) {
		if err := w.search(ctx, s, base, func(index *manifests.Index) { files, r.editErr = index.Edit(r.where, r.target, to.size()) }); err != nil {
			return nil, err
		}
		r.refused = to
	}
	if r.editErr != nil {
		return nil, giterror.New(v1alpha1.ReasonDeclarationUnusable, "%v", r.editErr)
	}
	if len(files) == 0 {
		return nil, giterror.New(v1alpha1.ReasonDeclarationUnusable, "No edit to %s gives the recommended values. Check spec.gitops.path.", r.Place)
	}
	return files, nil
}

func (w *worker) findRequest(ctx context.Context, between providers.Branches, declared values) (err error) {
	host := w.source.login.Host
	var known int64
	if w.request != nil {
		known = w.request.Number
	} else if w.hint != nil {
		known = w.hint.Number
	}
	var found *providers.Request
	if !w.searched {
		found, err = host.Latest(ctx, between)
		if err != nil {
			return err
		}
	}
	if known != 0 && (found == nil || !found.Open && found.Number < known) {
		direct, err := host.Get(ctx, known)
		switch {
		case err == nil && direct.Branches == between:
			found = direct
		case err != nil && giterror.Of(err).Status != http.StatusNotFound:
			return err
		}
	}
	var stored record
	if found != nil {
		var intact bool
		stored, intact = readRecord(found.Body)
		switch {
		// Where someone has erased the record of a known request, it is rebuilt from the cache or the status.
		case intact || found.Number != known:
		case w.request != nil:
			stored = w.record
			stored.Commit = ""
		default:
			stored.To, stored.Withdrawn = statedValues(w.hint.Proposed), w.hint.State == v1alpha1.PullRequestWithdrawn
			stored.From = declared.where(stored.To.has)
		}
	}
	w.request, w.record, w.hint, w.searched = found, stored, nil, true
	return nil
}

func (w *worker) act(ctx context.Context, s *requestState, base *repo.Snapshot, v *action) error {
	// Writes may have been put on hold while this reconcile waited for the source's lock.
	if now, _ := w.latest(); now.hold != "" {
		s.job = now
		return nil
	}
	if v.withdraw != "" {
		return w.withdraw(ctx, s, v.withdraw)
	}
	return w.write(ctx, s, base, v.write)
}

// checkLease is called right before each write, since the previous one may have outlasted the Lease.
func (w *worker) checkLease() error {
	if w.mayWrite == nil || w.mayWrite() {
		return nil
	}
	return giterror.New(v1alpha1.ReasonGitUnavailable, "Nothing is written to the repository while the controller does not hold its Lease.")
}

func (w *worker) push(ctx context.Context, branch string, draft *repo.Draft) error {
	if err := w.checkLease(); err != nil {
		return err
	}
	return w.source.clone.Push(ctx, branch, w.tip.Hash, draft)
}

// write pushes first and tells the host second. After a crash in between, the next reconcile finds the
// same branch, and the host allows it only one open request.
func (w *worker) write(ctx context.Context, s *requestState, base *repo.Snapshot, to values) error {
	// A resource request and its limit are written together, since Git may state only the limit and mean both.
	moved := to.changedFrom(s.declared, 0)
	to = to.where(func(key setting) bool { return moved.has(key) || moved.has(key.counterpart()) })
	files, err := w.edit(ctx, s, base, to)
	if err != nil {
		return err
	}
	draft, err := base.Draft(files, s.commitMessage(to), s.now)
	if err != nil {
		return err
	}
	// A branch left by a request that has ended gets a new commit, so that the old one's checks do not count for it.
	if reusable := s.request == nil || s.request.Open || s.record.Commit != w.tip.Hash.String(); !reusable || !w.tip.Own || w.tip.Tree != draft.Tree || w.tip.Parent != draft.Parent {
		if err := w.push(ctx, s.branch, draft); err != nil {
			return err
		}
		w.tip = draft.Commit
	}

	next := record{change: change{From: s.declared.where(to.has), To: maps.Clone(to)}, Commit: w.tip.Hash.String(), Time: s.now.UTC().Truncate(time.Second), Refused: s.declined()}
	text, host := s.describe(&next, w.parsed.Place), w.source.login.Host
	if err := w.checkLease(); err != nil {
		return err
	}
	var written *providers.Request
	if s.open() {
		written, err = host.Update(ctx, s.request.Number, text)
	} else {
		written, err = host.Create(ctx, providers.Branches{Head: s.branch, Base: base.Branch}, text)
	}
	if err != nil {
		return err
	}
	w.request, w.record = written, next
	return nil
}

func (w *worker) withdraw(ctx context.Context, s *requestState, why string) error {
	if err := w.checkLease(); err != nil {
		return err
	}
	next := s.record
	next.Withdrawn, next.Time = true, s.now.UTC().Truncate(time.Second)
	// The old description is not sent again: GitLab would run a quick action that someone put there with Trimtab's permissions.
	closed, err := w.source.login.Host.Close(ctx, s.request.Number, "**Closed by Trimtab.** "+why+"\n\n"+next.table()+"\n"+next.line())
	if err != nil {
		return err
	}
	w.request, w.record = closed, next
	// A branch that stays does no harm: the next request takes it over.
	if w.tip.Own && w.push(ctx, s.branch, nil) == nil {
		w.tip = repo.Commit{}
	}
	return nil
}
