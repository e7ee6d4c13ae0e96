package config

type Triggers struct{}

func defaultTriggers() Triggers { return Triggers{} }

func (c *checker) checkTriggers(Triggers) {}
