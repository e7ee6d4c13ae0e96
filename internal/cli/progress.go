package cli

import (
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
)

const readingCluster, askingController = "Reading the cluster", "Asking the controller"

// startProgress sends the command's standard error through the Progress, so that no warning lands on its line.
// Call it before connect, and Stop it before anything goes to standard output.
func startProgress(cmd *cobra.Command) *terminal.Progress {
	progress := terminal.StartProgress(cmd.ErrOrStderr())
	cmd.SetErr(progress)
	return progress
}

// readManifests shows no progress before the end of standard input, at which someone may be typing.
func readManifests(cmd *cobra.Command, paths []string, progress *terminal.Progress) (manifest.Set, error) {
	begin := func() { progress.Set("Reading the manifests", 0, 0) }
	if !slices.Contains(paths, manifest.Stdin) {
		begin()
	}
	return manifest.Read(paths, io.MultiReader(cmd.InOrStdin(), onRead(begin)))
}

// onRead is an empty reader that says when it is read.
type onRead func()

func (call onRead) Read([]byte) (int, error) {
	call()
	return 0, io.EOF
}
