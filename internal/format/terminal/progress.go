package terminal

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// A terminal is redrawn from firstDraw on. A log gets its first line after firstLog.
	firstDraw, redrawEvery = 500 * time.Millisecond, 200 * time.Millisecond
	firstLog, logEvery     = 2 * time.Second, 5 * time.Second
	barWidth               = 20
	clearLine              = "\r\x1b[K"
)

// Progress shows how far a long run has come: on a terminal as one line that is redrawn, elsewhere as
// a plain line now and then. A short run shows nothing. It is safe for concurrent use.
type Progress struct {
	// width is zero unless a terminal is redrawn.
	width   int
	cancel  context.CancelFunc
	drawing sync.WaitGroup

	mu          sync.Mutex
	out         io.Writer
	task        string
	done, total int
	// drawn says that the line is on the screen.
	drawn bool
}

// StartProgress shows progress on out until Stop. It shows none before the first Set, so that until then the terminal is
// free for a login prompt.
func StartProgress(out io.Writer) *Progress {
	width, _ := Width(out)
	if os.Getenv("TERM") == "dumb" {
		width = 0
	}
	return startProgress(out, width)
}

func startProgress(out io.Writer, width int) *Progress {
	first, every := firstLog, logEvery
	if width > 0 {
		first, every = firstDraw, redrawEvery
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Progress{out: out, width: width, cancel: cancel}
	p.drawing.Go(func() {
		started := time.Now()
		for pause := first; ; pause = every {
			select {
			case <-time.After(pause):
				p.draw(time.Since(started))
			case <-ctx.Done():
				return
			}
		}
	})
	return p
}

// Set records the task in hand. A total of zero says that its length is unknown.
func (p *Progress) Set(task string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.task, p.done, p.total = task, done, total
}

// Write passes whole lines on, such as warnings, in place of the progress line. It works after Stop too.
func (p *Progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	return p.out.Write(text)
}

// Stop clears the line. It may be called again.
func (p *Progress) Stop() {
	p.cancel()
	p.drawing.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) clear() {
	if p.drawn {
		_, _ = io.WriteString(p.out, clearLine)
	}
	p.drawn = false
}

func (p *Progress) draw(elapsed time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	task, share := Printable(p.task), min(float64(p.done)/float64(max(p.total, 1)), 1)
	elapsed = elapsed.Round(time.Second)
	switch {
	case task == "":
	case p.width == 0 && p.total == 0:
		fmt.Fprintf(p.out, "%s: %s so far\n", task, elapsed)
	case p.width == 0:
		fmt.Fprintf(p.out, "%s: %.0f%% after %s\n", task, share*100, elapsed)
	default:
		line := fmt.Sprintf("%s %s", elapsed, task)
		if p.total > 0 {
			line = fmt.Sprintf("[%-*s] %3.0f%% %s", barWidth, strings.Repeat("#", int(share*barWidth)), share*100, line)
		}
		// A line that wraps cannot be cleared.
		fmt.Fprintf(p.out, "%s%.*s", clearLine, p.width-1, line)
		p.drawn = true
	}
}
