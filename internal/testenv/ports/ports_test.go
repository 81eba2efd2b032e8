package ports

import "testing"

func TestNoPortIsGivenTwiceOrFromTheKernelsRange(t *testing.T) {
	const firstOfTheKernel = 32768
	given := map[int]bool{}
	for range 1000 {
		port, err := Free(1000)
		if err != nil {
			t.Fatal(err)
		}
		for _, port := range []int{port, port + 1000} {
			if given[port] || port >= firstOfTheKernel {
				t.Fatalf("got port %d; given before: %t", port, given[port])
			}
			given[port] = true
		}
	}
}
