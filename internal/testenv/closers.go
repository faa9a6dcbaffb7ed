package testenv

import "slices"

// closers is a stack of cleanup functions, which close calls in reverse order of addition.
type closers []func()

func (c *closers) add(f func()) { *c = append(*c, f) }

func (c *closers) close() {
	for _, f := range slices.Backward(*c) {
		f()
	}
	*c = nil
}
