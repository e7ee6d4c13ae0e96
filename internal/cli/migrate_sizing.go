package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/migrate"
	"github.com/trimtab-autoscaler/trimtab/internal/scan"
	"github.com/trimtab-autoscaler/trimtab/internal/scan/inventory"
)

// noteSizing says above each policy that leaves its pods' size alone what sizing them would add, by scan's figures.
func (f *migrateFlags) noteSizing(cmd *cobra.Command, policies []migrate.Policy, progress *terminal.Progress) (err error) {
	type key struct{ namespace, kind, name string }
	unsized := map[key]*migrate.Policy{}
	for i := range policies {
		if p := &policies[i]; p.Spec.Resize == v1alpha1.ResizeNever {
			unsized[key{p.Namespace, p.Spec.TargetRef.Kind, p.Spec.TargetRef.Name}] = p
		}
	}
	if len(unsized) == 0 {
		return nil
	}
	conn, options := f.conn, scan.Options{Range: scan.DefaultRange, WithoutDoctor: true}
	options.Namespace, options.Now = conn.namespace, time.Now()
	options.Only = func(s *inventory.Subject) bool {
		return !s.HasPolicy && unsized[key{s.Namespace, s.GVK.Kind, s.Name}] != nil
	}
	options.Config, err = f.sources.load()
	if err != nil {
		return err
	}
	if _, err := f.sources.locate(cmd, conn, conn.namespace, options.Config); err != nil {
		return err
	}
	report, err := runScan(cmd, conn, options, progress)
	if err != nil {
		return err
	}
	for i := range report.Workloads {
		w := &report.Workloads[i]
		if policy, saying := unsized[key{w.Namespace, w.Kind, w.Name}], report.SizingWould(w); policy != nil && saying != "" {
			policy.Notes = append(policy.Notes, migrate.Note{Level: migrate.Differs, Text: "With resize: Auto, it would " + saying})
		}
	}
	return nil
}
