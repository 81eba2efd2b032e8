package pods

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// PageSize is how many objects are decoded at once.
const PageSize = 500

// Paged returns a source whose lists are read, and shrunk, a page at a time. Where the API server cannot
// stream a list, an informer would otherwise hold every object in full before it shrinks the first.
func Paged(source cache.ListerWatcher, shrink cache.TransformFunc) cache.ListerWatcher {
	whole := cache.ToListerWatcherWithContext(source)
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// The API server ignores the limit when any version will do. The latest satisfies every informer.
		options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", PageSize
		var all metainternalversion.List
		for {
			page, err := whole.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			position, err := meta.ListAccessor(page)
			if err != nil {
				return nil, err
			}
			if err := meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
				shrunk, err := shrink(object)
				if err == nil {
					all.Items = append(all.Items, shrunk.(runtime.Object))
				}
				return err
			}); err != nil {
				return nil, err
			}
			if all.ResourceVersion, options.Continue = position.GetResourceVersion(), position.GetContinue(); options.Continue == "" {
				return &all, nil
			}
		}
	}
	return &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: whole.WatchWithContext}
}
