package config

type GitOps struct{}

func defaultGitOps() GitOps { return GitOps{} }

func (c *checker) checkGitOps(GitOps) {}
