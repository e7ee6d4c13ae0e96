package logging

import "github.com/go-logr/logr"

// WithoutValues returns a logger that ignores WithValues. It is for a library that would else format some for every
// request, although it logs next to nothing.
func WithoutValues(log logr.Logger) logr.Logger {
	if log.GetSink() == nil {
		return log
	}
	return log.WithSink(withoutValues{log.GetSink()})
}

type withoutValues struct{ logr.LogSink }

func (s withoutValues) WithValues(...any) logr.LogSink { return s }
