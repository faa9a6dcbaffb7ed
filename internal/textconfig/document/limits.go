package document

import (
	"errors"
	"fmt"
)

// Limits per document. Within them, time and memory are linear in the document's size.
const (
	// MaxSize limits the bytes of the source, of the output of each template pass, and of YAML with aliases expanded.
	MaxSize = 4 << 20
	// MaxValues limits the total number of tables, lists and scalars.
	MaxValues = 250_000
	// MaxDepth limits the nesting depth of tables and lists, and of template blocks and parentheses.
	MaxDepth = 100
	// MaxActions limits the actions per template pass. Go's parser does a linear search for each variable reference.
	MaxActions = 25_000
)

// A LimitError reports an exceeded limit. Its message is a predicate that the caller prefixes with the document's name.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// Errors for MaxSize, MaxValues, MaxDepth and MaxActions.
var (
	ErrTooLarge       = LimitError(fmt.Sprintf("is larger than the limit of %d MB, with its variables and aliases expanded", MaxSize>>20))
	ErrTooManyValues  = LimitError(fmt.Sprintf("contains more than the limit of %d values", MaxValues))
	ErrTooDeep        = LimitError(fmt.Sprintf("is nested deeper than the limit of %d levels", MaxDepth))
	ErrTooManyActions = LimitError(fmt.Sprintf("has more than the limit of %d template actions", MaxActions))
)

// wrapPostEditError annotates limitErr to state that the edit, not the original document, exceeds the limit.
func wrapPostEditError(limitErr error) error { return fmt.Errorf("%w, after the edit", limitErr) }

func isLimitError(err error) bool {
	_, ok := errors.AsType[LimitError](err)
	return ok
}

// A nodeCounter counts the nodes that a parser creates.
type nodeCounter struct{ count int }

// countNode sets the parent and depth of child and counts it. It returns a [LimitError] if that exceeds MaxDepth or
// MaxValues.
func (c *nodeCounter) countNode(parent, child *Node) error {
	child.parent = parent
	child.depth = parent.depth + 1
	if child.depth > MaxDepth {
		return ErrTooDeep
	}
	if c.count++; c.count > MaxValues {
		return ErrTooManyValues
	}
	return nil
}

// addNode calls countNode and then appends child to parent.
func (c *nodeCounter) addNode(parent, child *Node) (*Node, error) {
	if err := c.countNode(parent, child); err != nil {
		return nil, err
	}
	return parent.appendChild(child), nil
}
