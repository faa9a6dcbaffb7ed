package group

import "fmt"

// Error reports why a group cannot be read or safely edited. It never quotes a template.
type Error struct {
	Group string
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("group %q: %s", e.Group, e.Cause) }

func (e *Error) Unwrap() error { return e.Cause }
