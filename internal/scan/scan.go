// Package scan ranks a cluster's workloads by what Trimtab would save on each. It only reads: inventory finds each
// workload's policy and rules, and projection plays its history under them.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/doctor"
	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/internal/scan/inventory"
	"github.com/trimtab-autoscaler/trimtab/signals"
	"github.com/trimtab-autoscaler/trimtab/signals/pricing"
)

const (
	// DefaultRange is what the controller learns from: a weekly peak, with a day to spare.
	DefaultRange = 8 * 24 * time.Hour
	// MaxRange is the most history that is read.
	MaxRange = 31 * 24 * time.Hour
	// ByNamespace is the one value of Options.GroupBy that is no label.
	ByNamespace = "namespace"

	// maxReads is how many namespaces are read at once. It spares a server that also evaluates alerts, and bounds memory.
	maxReads = 4
	// maxFailures is after how many namespaces in a row a server is taken to be down.
	maxFailures = 4
)

// Options say what to scan.
type Options struct {
	inventory.Options
	// Prometheus describes the servers of Config to the user.
	Prometheus Prometheus
	Range      time.Duration
	// GroupBy is ByNamespace, a label's key, or empty.
	GroupBy string
	// KubectlFlags go into each command of a fix.
	KubectlFlags []string
	// WithoutDoctor leaves out doctor's findings, for which the cluster is read again.
	WithoutDoctor bool
	// Only, unless it is nil, chooses the workloads to report on.
	Only func(*inventory.Subject) bool
	// Progress may be nil. It is called from several goroutines.
	Progress func(task string, done, total int)
}

// scanner is one scan under way.
type scanner struct {
	Options
	inventory *inventory.Inventory
	history   *signals.History
	report    *Report
	done      atomic.Int64

	mu sync.Mutex
	// failures has the namespaces whose history could not be read, by the cause, and failing counts the latest in a row.
	failures map[string][]string
	failing  int
	// problems are the signals', once each.
	problems map[string]bool
}

// Run scans the cluster. What cannot be read weakens the Report, which says so.
func Run(ctx context.Context, api *rest.Config, c client.Client, options Options) (_ *Report, err error) {
	s := &scanner{Options: options, failures: map[string][]string{}, problems: map[string]bool{}}
	if s.Progress == nil {
		s.Progress = func(string, int, int) {}
	}
	s.Progress("Reading the cluster", 0, 0)
	s.history, err = signals.NewHistory(s.Config)
	if err != nil {
		return nil, err
	}
	s.inventory, err = inventory.Read(ctx, api, c, options.Options)
	if err != nil {
		return nil, err
	}
	subjects, unread, err := s.inventory.Subjects(ctx)
	if err != nil {
		return nil, err
	}
	if s.Only != nil {
		subjects = slices.DeleteFunc(subjects, func(subject *inventory.Subject) bool { return !s.Only(subject) })
	}
	s.report = &Report{
		Time: s.Now.UTC().Truncate(time.Second), Namespace: s.inventory.Namespace, Prometheus: s.Prometheus, GroupBy: s.GroupBy, Workloads: make([]Workload, len(subjects)),
	}
	var checked *doctor.Snapshot
	var doctorErr error
	var checking sync.WaitGroup
	if !s.WithoutDoctor {
		checking.Go(func() {
			checked, doctorErr = doctor.FromCluster(ctx, api, doctor.Options{Namespace: s.inventory.Namespace, Config: s.Config, Now: s.Now, KubectlFlags: s.KubectlFlags})
		})
	}
	s.Progress("Reading the history", 0, 0)
	s.judgeAll(ctx, subjects)
	checking.Wait()
	if doctorErr != nil {
		unread = append(unread, fmt.Sprintf("The checks of trimtab doctor did not run: %v.", doctorErr))
	} else if checked != nil {
		s.report.addFindings(checked.Check().Findings)
	}
	s.group(ctx, subjects)
	s.report.rank()
	s.report.Currency = ledger.Currency(s.Config.Price())
	s.report.namePrices()
	s.report.Warnings = append([]string{}, slices.Concat(s.inventory.Warnings(), human.FirstFew(unread, 5, "So are %d more."), s.warnings())...)
	return s.report, ctx.Err()
}

// judgeAll reads a few namespaces at a time, and projects their workloads on every core.
func (s *scanner) judgeAll(ctx context.Context, subjects []*inventory.Subject) {
	var reading, projecting errgroup.Group
	reading.SetLimit(maxReads)
	projecting.SetLimit(runtime.GOMAXPROCS(0))
	byNamespace := map[string][]int{}
	for i, subject := range subjects {
		byNamespace[subject.Namespace] = append(byNamespace[subject.Namespace], i)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		reading.Go(func() error {
			places := byNamespace[namespace]
			usages := s.readHistory(ctx, namespace, subjects, places)
			for _, i := range places {
				usage := usages[i]
				projecting.Go(func() error {
					if ctx.Err() == nil {
						s.report.Workloads[i] = s.judge(ctx, subjects[i], usage)
						s.Progress("Replaying "+human.Count(len(subjects), "workload"), int(s.done.Add(1)), len(subjects))
					}
					return nil
				})
			}
			return nil
		})
	}
	// Neither returns an error: each failure is in the Report.
	_ = reading.Wait()
	_ = projecting.Wait()
}

// readHistory returns the past of the subjects at these places, where that can be read.
func (s *scanner) readHistory(ctx context.Context, namespace string, subjects []*inventory.Subject, places []int) map[int]*signals.PastUsage {
	places = slices.DeleteFunc(slices.Clone(places), func(i int) bool { return subjects[i].LeftOut != "" })
	if len(places) == 0 || len(s.Config.Prometheus.Servers) == 0 {
		return nil
	}
	request := signals.UsageRequest{Namespace: namespace, End: s.Now, Length: s.Range, Workloads: make([]*workload.Workload, len(places))}
	for j, i := range places {
		request.Workloads[j] = subjects[i].Workload
	}
	s.mu.Lock()
	down := s.failing >= maxFailures
	s.mu.Unlock()
	var read []signals.PastUsage
	err := errGivenUp
	if !down {
		read, err = s.history.ReadUsage(ctx, request)
	}
	s.noteRead(namespace, err)
	usages := map[int]*signals.PastUsage{}
	for j := range read {
		usages[places[j]] = &read[j]
	}
	return usages
}

var errGivenUp = errors.New("the server was not asked again after it had kept failing")

func (s *scanner) noteRead(namespace string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		s.failing = 0
		return
	case errors.Is(err, signals.ErrNoHistory):
		err = errors.New("no default server in the configuration is open to it")
	default:
		s.failing++
	}
	s.failures[err.Error()] = append(s.failures[err.Error()], namespace)
}

// group takes a label from the workload, or else its pods, or else its namespace.
func (s *scanner) group(ctx context.Context, subjects []*inventory.Subject) {
	for i, subject := range subjects {
		switch w, key := &s.report.Workloads[i], s.GroupBy; key {
		case "":
		case ByNamespace:
			w.Group = w.Namespace
		default:
			w.Group = cmp.Or(subject.Labels[key], subject.Template.Labels[key], s.inventory.NamespaceMeta(ctx, w.Namespace).Labels[key])
		}
	}
}

func (r *Report) addFindings(findings []doctor.Finding) {
	byObject := map[string]*Workload{}
	for i := range r.Workloads {
		w := &r.Workloads[i]
		byObject[w.Kind+" "+w.Namespace+"/"+w.Name] = w
	}
	for _, finding := range findings {
		if w := byObject[finding.Object]; w != nil {
			w.Findings = append(w.Findings, finding)
		} else {
			r.Findings = append(r.Findings, finding)
		}
	}
}

func (r *Report) namePrices() {
	sources := map[string]bool{}
	for i := range r.Workloads {
		price := r.Workloads[i].price
		sources[pricing.Source(price.Source).Describe()] = true
	}
	r.Prices = strings.Join(slices.Sorted(maps.Keys(sources)), " and ")
}

func (s *scanner) warnings() (warnings []string) {
	for _, cause := range slices.Sorted(maps.Keys(s.failures)) {
		namespaces := human.FirstFew(slices.Sorted(slices.Values(s.failures[cause])), 3, "%d more")
		warnings = append(warnings, fmt.Sprintf("The history of namespace %s could not be read: %s.", strings.Join(namespaces, ", "), cause))
	}
	var sampled, short, replayed, doubled int
	var unknown []*Workload
	for i := range s.report.Workloads {
		w := &s.report.Workloads[i]
		switch source := w.Evidence.Source; {
		case source == SourceMetricsServer:
			sampled++
		case source == SourcePrometheus && w.Evidence.Strength == Weak:
			short++
		case source == SourceNone && w.LeftOut == "" && w.Present.Replicas > 0:
			unknown = append(unknown, w)
		}
		if w.Evidence.Source == SourcePrometheus {
			replayed++
		}
		if w.doubled {
			doubled++
		}
	}
	add := func(workloads int, text string) {
		if workloads > 0 {
			warnings = append(warnings, fmt.Sprintf(text, human.Count(workloads, "workload")))
		}
	}
	add(sampled, "Weak evidence for %s: one sample from metrics-server, as if the load never changed. It shows no daily or weekly peak, "+
		"so the saving may be far too high. Scan again with a Prometheus that has history for them, or run the policies in Recommend mode for a week.")
	add(short, "Weak evidence for %s: under a day of history, which may not include the peak. The saving may be too high.")
	if len(unknown) > 0 {
		warnings = append(warnings, noEstimate(unknown))
	}
	if 2*doubled > replayed {
		warnings = append(warnings, "Prometheus has far more pods than the cluster, so it may hold several clusters, and the figures may be their sum. "+
			"Name it in a file for --config, with this cluster's labels under history.labels.")
	}
	return append(warnings, slices.Sorted(maps.Keys(s.problems))...)
}

// noEstimate gives the first workload's reason, which is its last note.
func noEstimate(unknown []*Workload) string {
	first := unknown[0]
	text := fmt.Sprintf("No estimate for %s/%s: %s", first.Namespace, first.Name, strings.Join(first.Notes[max(len(first.Notes)-1, 0):], ""))
	if len(unknown) > 1 {
		text += fmt.Sprintf(" Nor is there one for %s. For their reasons, add -o html or -o json.", human.Count(len(unknown)-1, "other workload"))
	}
	return text
}
