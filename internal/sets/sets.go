// Package sets normalizes unordered lists, so that equal sets compare equal and serialize identically.
package sets

import (
	"cmp"
	"slices"
)

// Sorted returns the distinct elements of list in ascending order, or nil if list is empty.
func Sorted[T cmp.Ordered](list []T) []T { return slices.Compact(slices.Sorted(slices.Values(list))) }
