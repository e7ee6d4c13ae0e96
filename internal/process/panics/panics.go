// Package panics keeps a bug that one policy trips from ending the process that scales them all.
package panics

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"
)

// Error is a panic that was caught. Its text is fit for a policy's status.
type Error struct{ cause string }

func (e *Error) Error() string {
	return fmt.Sprintf("Trimtab hit an internal error (%s); please report it, with the stack in the controller's log", e.cause)
}

// Caught says whether err comes from a panic.
func Caught(err error) bool {
	_, caught := errors.AsType[*Error](err)
	return caught
}

// stacks keeps a bug that every evaluation trips from filling the log.
var stacks = rate.Sometimes{First: 10, Interval: time.Minute}

// Catch returns what work returns, or an *Error if it panics. It logs the stack.
func Catch(work func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *Error:
			err = value
		case runtime.Error:
			err = logged(value.Error())
		default:
			// Any other value may quote what was being worked on, such as a credential.
			err = logged(fmt.Sprintf("a panic of type %T", value))
		}
	}()
	return work()
}

func logged(cause string) error {
	err := &Error{cause}
	stacks.Do(func() { klog.Background().Error(err, "Continuing after a panic", "stack", string(debug.Stack())) })
	return err
}

// Group is a sync.WaitGroup that hands its goroutines' first panic on to the caller of Wait.
type Group struct {
	running sync.WaitGroup
	once    sync.Once
	first   error
}

// Go runs work in a new goroutine.
func (g *Group) Go(work func()) {
	g.running.Go(func() {
		if err := Catch(func() error { work(); return nil }); err != nil {
			g.once.Do(func() { g.first = err })
		}
	})
}

// GoIf is Go where there is work to do. A goroutine costs more than most readings that find none.
func (g *Group) GoIf(needed bool, work func()) {
	if needed {
		g.Go(work)
	}
}

// Wait returns, or panics, once every goroutine has ended.
func (g *Group) Wait() {
	g.running.Wait()
	if g.first != nil {
		panic(g.first)
	}
}
