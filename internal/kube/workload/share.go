package workload

import (
	"reflect"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// remembered returns what compute gave for the key before, if the memory still has that.
func remembered[K comparable, V any](memory *lru.Cache, key K, compute func() V) V {
	entry, _ := memory.Get(key)
	value, known := entry.(V)
	if !known {
		value = compute()
		memory.Add(key, value)
	}
	return value
}

// sharedLists holds about 7 MB when it is full. A map of two quantities takes 700 bytes, and one workload's size is in
// its template, its pods and several parts of its policy's status.
var sharedLists = lru.New(8192)

// sharedList returns an equal list, which must not be changed.
func sharedList(list corev1.ResourceList) corev1.ResourceList {
	var key [len(Sized)]struct {
		amount resource.Quantity
		set    bool
	}
	sized := 0
	for i, name := range Sized {
		key[i].amount, key[i].set = list[name]
		if key[i].set {
			sized++
		}
	}
	if sized == 0 || sized != len(list) {
		return list
	}
	return remembered(sharedLists, key, func() corev1.ResourceList { return list })
}

// SharedQuantities is Quantities for a list that must not be changed.
func SharedQuantities(amount optimizer.Resources) corev1.ResourceList {
	return remembered(sharedLists, amount, func() corev1.ResourceList { return Quantities(amount) })
}

// share has a value that was just decoded use the strings and resource lists that other cached values have. Nothing
// else may be reading what it points to.
func share[T any](value *T) { shareValue(reflect.ValueOf(value).Elem()) }

// shareMeta leaves out managedFields, whose entries may be shared already, and what no other object has.
func shareMeta(meta *metav1.ObjectMeta) {
	share(&meta.Namespace)
	share(&meta.GenerateName)
	share(&meta.Labels)
	share(&meta.Annotations)
	share(&meta.OwnerReferences)
}

func shareValue(value reflect.Value) {
	if !value.CanSet() {
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(sharedText(value.String()))
	case reflect.Pointer:
		if !value.IsNil() {
			shareValue(value.Elem())
		}
	case reflect.Struct:
		for _, field := range value.Fields() {
			shareValue(field)
		}
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		// Decoders leave up to half of a slice unused.
		if value.Cap() > value.Len() {
			exact := reflect.MakeSlice(value.Type(), value.Len(), value.Len())
			reflect.Copy(exact, value)
			value.Set(exact)
		}
		for i := range value.Len() {
			shareValue(value.Index(i))
		}
	case reflect.Map:
		switch entries := value.Addr().Interface().(type) {
		case *corev1.ResourceList:
			*entries = sharedList(*entries)
		case *map[string]string:
			// Assigning to a key that is present replaces the key as well.
			for key, text := range *entries {
				(*entries)[sharedText(key)] = sharedText(text)
			}
		}
	default:
	}
}

// sharedText leaves alone what is too long to be anything but an object's own.
func sharedText(text string) string {
	const longest = 256
	if text == "" || len(text) > longest {
		return text
	}
	return unique.Make(text).Value()
}
