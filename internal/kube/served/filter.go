package served

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

const (
	// loadTimeout bounds how long a watch stands still for one namespace.
	loadTimeout = 10 * time.Second
	retryAfter  = time.Second
	storedPoll  = 2 * time.Millisecond
)

// Confine has a cache for the whole cluster keep little or nothing of the other namespaces.
func (n *Namespaces) Confine(options *cache.Options) {
	newInformer := options.NewInformer
	options.NewInformer = func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexes toolscache.Indexers) toolscache.SharedIndexInformer {
		blank, isObject := kind.(client.Object)
		if !isObject || !isNumerous(blank) {
			return newInformer(source, kind, resync, indexes)
		}
		f := &filter{of: n, source: toolscache.ToListerWatcherWithContext(source), kind: blank}
		f.informer = newInformer(&toolscache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}, kind, resync, indexes)
		n.mu.Lock()
		defer n.mu.Unlock()
		// Its first list brings what has been added so far.
		f.loaded, n.filters = len(n.added), append(n.filters, f)
		return f.informer
	}
}

// filter stands between the API server and the informer of one kind.
type filter struct {
	of       *Namespaces
	source   toolscache.ListerWatcherWithContext
	informer toolscache.SharedIndexInformer
	kind     client.Object
	// loaded is how many of the added namespaces the informer has. The lock of Namespaces guards it.
	loaded int
}

// keeps says whether the informer is to have the object, which it may cut down to an outline.
func (f *filter) keeps(item runtime.Object) bool {
	object, ok := item.(client.Object)
	return !ok || f.of.wasAdded(object.GetNamespace()) || outline(object)
}

// stored returns the informer's version of an object, or nil.
func (f *filter) stored(object runtime.Object) client.Object {
	item, _, _ := f.informer.GetStore().Get(object) // It fails only for what has no name.
	found, _ := item.(client.Object)
	return found
}

func (f *filter) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	page, err := f.source.ListWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractList(page)
	if err != nil {
		return nil, err
	}
	return page, meta.SetList(page, slices.DeleteFunc(items, func(item runtime.Object) bool { return !f.keeps(item) }))
}

func (f *filter) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	upstream, err := f.source.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	events := make(chan watch.Event)
	r := &relay{
		filter: f, events: events, out: watch.NewProxyWatcher(events),
		version: options.ResourceVersion, listing: ptr.Deref(options.SendInitialEvents, false),
	}
	go func() {
		defer close(events)
		defer upstream.Stop()
		r.run(ctx, upstream)
	}()
	return r.out, nil
}

// relay passes on the events of one watch. Between two of them it puts in the objects of a namespace that was added.
type relay struct {
	*filter

	events chan<- watch.Event
	out    *watch.ProxyWatcher
	// version is how far the watch has come. listing says that it is still sending the objects that it began with.
	version string
	listing bool
	retryAt time.Time
}

func (r *relay) run(ctx context.Context, upstream watch.Interface) {
	for {
		var due <-chan time.Time
		namespace, grown := r.of.next(r.filter)
		if namespace != "" && !r.listing {
			due = time.After(time.Until(r.retryAt))
		}
		select {
		case <-r.out.StopChan():
			return
		case <-grown:
		case <-due:
			if err := r.load(ctx, namespace); err == nil {
				r.of.noteLoaded(r.filter, namespace)
			} else if ctx.Err() == nil {
				r.retryAt = time.Now().Add(retryAfter)
				utilruntime.HandleErrorWithContext(ctx, err, "Policies wait until their namespace is in the cache; trying again", "namespace", namespace)
			}
		case event, open := <-upstream.ResultChan():
			if !open {
				return
			}
			r.forward(event)
		}
	}
}

func (r *relay) forward(event watch.Event) {
	object, ok := event.Object.(client.Object)
	if !ok {
		r.send(event.Type, event.Object)
		return
	}
	r.version = object.GetResourceVersion()
	switch stored := r.stored(object); {
	case event.Type == watch.Bookmark:
		r.listing = r.listing && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == ""
	// The list that loaded its namespace was ahead of the watch.
	case !r.listing && stored != nil && workload.Older(r.version, stored.GetResourceVersion()), !r.keeps(object):
		return
	}
	r.send(event.Type, object)
}

func (r *relay) send(change watch.EventType, object runtime.Object) {
	select {
	case r.events <- watch.Event{Type: change, Object: object}:
	case <-r.out.StopChan():
	}
}

// load returns once the informer has the namespace's objects.
func (r *relay) load(ctx context.Context, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	list, err := r.source.ListWithContext(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.namespace", namespace).String()})
	if err != nil {
		return fmt.Errorf("list %T: %w", r.kind, err)
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil || len(items) == 0 {
		return err
	}
	for _, item := range items {
		r.send(watch.Added, item)
	}
	// Else the informer would start its next watch from the last object's version.
	bookmark := r.kind.DeepCopyObject()
	if err := meta.NewAccessor().SetResourceVersion(bookmark, r.version); err != nil {
		return err
	}
	r.send(watch.Bookmark, bookmark)
	last := items[len(items)-1]
	return wait.PollUntilContextCancel(ctx, storedPoll, true, func(context.Context) (bool, error) { return r.stored(last) == last, nil })
}
