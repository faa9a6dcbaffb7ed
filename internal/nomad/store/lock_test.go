package store

import (
	"strings"
	"testing"
)

// Provider versions that used different lock paths would overwrite each other's writes. The hashes were computed with
// sha256sum.
func TestLockPath_IsStable(t *testing.T) {
	for job, expected := range map[string]string{
		"ingress":                "ingress",
		"Edge_2-b":               "Edge_2-b",
		strings.Repeat("a", 100): strings.Repeat("a", 100),
		strings.Repeat("a", 101): "9d0793397991b57a99a07c6e6b4a92bab68dbf605345cd0b87f385a448a726bc",
		"edge.example":           "103ece1c53652fc48c3e6abdae1c81eb15a846d778b5ddaf779a15a013132693",
		"team/edge":              "b2fdc344848ffc4fee7feaf93e484f05fdd9bd63921941e089b250f0a966beff",
	} {
		if got := LockPath(job); got != "ingress/locks/"+expected {
			t.Errorf("LockPath(%q): got %q, expected ingress/locks/%s", job, got, expected)
		}
	}
}
