// Package document parses TOML, YAML and command-line flags into a common tree and edits them by splicing the source
// text. All text outside an edit is preserved, including template actions.
//
// Every edit is verified. An edit generates a list of proposals, and the first one whose result parses to the old tree
// plus the change is applied. If no proposal passes, the edit returns an error and the document is unchanged.
package document

import (
	"errors"
	"slices"
)

// A Document is a tree that can be edited in place. Paths are case-sensitive; see [Node.PathTo]. An edit replaces the
// tree, and nodes obtained earlier keep their paths and old values.
type Document interface {
	Root() *Node
	// Size returns the number of bytes that count against [MaxSize].
	Size() int
	// IsPartial reports whether the tree omits settings that are generated only when the task starts.
	IsPartial() bool
	// Set assigns value to path and creates missing ancestor tables. A table value is merged into an existing table.
	Set(path []string, value *Node) error
	// Delete removes path and the ancestor tables that existed only to contain it.
	Delete(path []string) error
	// Rename changes the last key of path to key.
	Rename(path []string, key string) error
}

// A LookupFunc returns the value that the environment variable name will have in the task.
type LookupFunc func(name string) (value string, ok bool)

// Parse and edit errors. Each message is a predicate that the caller prefixes with the document's name. No message
// quotes the document, because it may contain secrets.
var (
	ErrTemplate    = errors.New("is not a valid template")
	ErrSyntax      = errors.New("cannot be parsed")
	ErrPartial     = errors.New("reads settings from outside the job, such as Consul KV, Vault or a variable")
	ErrConditional = errors.New("defines the setting to edit inside a template loop or condition")
	ErrComputed    = errors.New("computes the setting to edit when the task starts")
	ErrLayout      = errors.New("is structured so that the edit would change other settings too")
)

// mergeTable calls d.Set for each entry of table, below path.
func mergeTable(d Document, path []string, table *Node) error {
	for _, entry := range table.Children {
		if err := d.Set(append(slices.Clip(path), entry.Key), entry); err != nil {
			return err
		}
	}
	return nil
}
