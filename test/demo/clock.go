package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// fastClock runs ahead of the wall clock, so that the controller's real waits, of minutes, pass in seconds.
type fastClock struct {
	start time.Time
	speed int
}

func (c fastClock) Now() time.Time                  { return c.at(time.Now()) }
func (c fastClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// at gives what the clock showed at a moment of wall time.
func (c fastClock) at(wall time.Time) time.Time {
	return c.start.Add(max(0, wall.Sub(c.start)) * time.Duration(c.speed))
}

// adapt returns a client configuration that shows creation times by this clock. The API server stamps
// them by the wall clock, which would make a new pod look as if it had been starting for an hour.
func (c fastClock) adapt(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return restamper{c, next} })
	return config
}

type restamper struct {
	clock fastClock
	next  http.RoundTripper
}

func (r restamper) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil {
		response.Body = &restampedBody{Closer: response.Body, clock: r.clock, lines: bufio.NewReader(response.Body)}
	}
	return response, err
}

// restampedBody works a line at a time, since a watch sends one object on each.
type restampedBody struct {
	io.Closer

	clock fastClock
	lines *bufio.Reader
	line  bytes.Reader
}

var creationTime = regexp.MustCompile(`"creationTimestamp":"([^"]+)"`)

func (b *restampedBody) Read(p []byte) (int, error) {
	if b.line.Len() == 0 {
		line, err := b.lines.ReadBytes('\n')
		if len(line) == 0 {
			return 0, err
		}
		for _, match := range creationTime.FindAllSubmatchIndex(line, -1) {
			stamp := line[match[2]:match[3]]
			if wall, err := time.Parse(time.RFC3339, string(stamp)); err == nil {
				copy(stamp, b.clock.at(wall).UTC().Format(time.RFC3339))
			}
		}
		b.line.Reset(line)
	}
	return b.line.Read(p)
}
