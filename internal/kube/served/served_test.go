package served

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// server lets a test put a list ahead of the watch, as a busy API server may.
type server struct {
	// watches gets each one that is opened.
	watches chan opened
	// inNamespace answers the lists of one namespace. Nil fails one.
	inNamespace chan *appsv1.DeploymentList
	store       toolscache.Store
	loaded      chan string
	*Namespaces
}

type opened struct {
	*watch.FakeWatcher

	options metav1.ListOptions
}

func deployment(namespace, name string, version int) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, ResourceVersion: fmt.Sprint(version)}}
}

// start returns the watch of an informer that has had a/web and b/web, up to version 10.
func start(t *testing.T, streams bool) (*server, opened) {
	t.Helper()
	s := &server{watches: make(chan opened), inNamespace: make(chan *appsv1.DeploymentList), loaded: make(chan string, 10), Namespaces: None()}
	s.Loaded = func(namespace string) { s.loaded <- namespace }
	options := workload.CacheOptions()
	s.Confine(&options)
	first := []appsv1.Deployment{*deployment("a", "web", 1), *deployment("b", "web", 2)}
	informer := options.NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.FieldSelector != "" {
				if list := <-s.inNamespace; list != nil {
					return list, nil
				}
				return nil, errors.New("too many requests")
			}
			return &appsv1.DeploymentList{ListMeta: metav1.ListMeta{ResourceVersion: "10"}, Items: first}, nil
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil && !streams {
				return nil, errors.New("this server cannot stream a list")
			}
			w := opened{watch.NewFake(), options}
			s.watches <- w
			return w, nil
		},
	}, &appsv1.Deployment{}, 0, nil)
	s.store = informer.GetStore()
	go informer.RunWithContext(t.Context())
	w := <-s.watches
	if streams {
		w.Add(&first[0])
		w.Add(&first[1])
		end := deployment("", "", 10)
		end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		w.Action(watch.Bookmark, end)
	}
	synctest.Wait()
	return s, w
}

func (s *server) answer(items ...*appsv1.Deployment) {
	list := &appsv1.DeploymentList{}
	for _, item := range items {
		list.Items = append(list.Items, *item)
	}
	s.inNamespace <- list
}

func (s *server) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	versions := map[string]bool{}
	for _, item := range s.store.List() {
		if d, ok := item.(*appsv1.Deployment); ok {
			versions[d.Namespace+"/"+d.Name+"@"+d.ResourceVersion] = true
		}
	}
	if got := slices.Sorted(maps.Keys(versions)); !slices.Equal(got, want) {
		t.Errorf("the cache has %q, want %q", got, want)
	}
}

func TestANamespaceIsLoadedWithoutLosingOrUndoingAChange(t *testing.T) {
	for _, streams := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s, w := start(t, streams)
			w.Modify(deployment("a", "web", 11))
			s.expect(t)

			s.Add("a")
			s.inNamespace <- nil
			synctest.Wait()
			if s.Has("a") {
				t.Error("a namespace that could not be listed counts as cached")
			}
			s.answer(deployment("a", "web", 15), deployment("a", "again", 14))
			if loaded := <-s.loaded; loaded != "a" || !s.Has("a") || s.Has("b") {
				t.Errorf("%s was loaded; has a: %t, b: %t", loaded, s.Has("a"), s.Has("b"))
			}
			s.expect(t, "a/again@14", "a/web@15")

			// The next watch goes on from where this one was, and brings what the list had already.
			time.Sleep(time.Minute)
			w.Stop()
			w = <-s.watches
			if w.options.ResourceVersion != "11" {
				t.Errorf("the next watch begins at version %q", w.options.ResourceVersion)
			}
			w.Modify(deployment("a", "web", 12))
			w.Delete(deployment("a", "again", 13))
			s.expect(t, "a/again@14", "a/web@15")

			w.Delete(deployment("a", "again", 16))
			w.Add(deployment("a", "new", 17))
			w.Add(deployment("b", "new", 18))
			s.expect(t, "a/new@17", "a/web@15")
		})
	}
}

func TestAnOutlineTakesTheRoomOfItsPod(t *testing.T) {
	cpu := func(amount string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}}
	}
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   int64
	}{
		"running":  {func(*corev1.Pod) {}, 1110},
		"finished": {func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }, 0},
		"shrinking": {func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Resources: new(cpu("2")), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		}, 2110},
		"waiting to grow": {func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred}}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Resources: new(cpu("500m"))}}
		}, 610},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			NodeName: "one", Overhead: cpu("10m").Requests,
			Containers:     []corev1.Container{{Name: "app", Resources: cpu("1"), Env: []corev1.EnvVar{{Name: "A"}}}},
			InitContainers: []corev1.Container{{Name: "proxy", Resources: cpu("100m"), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		}}
		pod.Labels = map[string]string{"app": "web"}
		c.change(pod)
		whole := workload.ReservedMilliCPU(pod)
		if kept := outline(pod); !kept || whole != c.want || workload.ReservedMilliCPU(pod) != whole || pod.Labels != nil {
			t.Errorf("%s: the pod takes %dm, and its outline %dm, want %dm; labels: %v", name, whole, workload.ReservedMilliCPU(pod), c.want, pod.Labels)
		}
	}
}
