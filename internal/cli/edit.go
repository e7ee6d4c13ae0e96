package cli

import "github.com/spf13/cobra"

func editCommand() *cobra.Command { return &cobra.Command{Use: "edit", Hidden: true} }
