package generate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

type nodeKind int

const (
	tableKind     nodeKind = iota
	listKind               // The children have no key.
	stringKind             // The text may contain placeholders.
	literalKind            // The text is a number or a boolean.
	referenceKind          // The text is a Terraform reference.
	yamlKind               // A table that is written as a call of yamlencode.
)

// A node is a value of Traefik's configuration or of a resource. A nil *node is an absent value, and is safe to read.
type node struct {
	kind      nodeKind
	key, text string
	children  []*node
	// path locates the value in Traefik's configuration. It is empty for a value that the conversion created.
	path string
}

func newTable() *node                   { return &node{} }
func newString(text string) *node       { return &node{kind: stringKind, text: text} }
func newLiteral(text string) *node      { return &node{kind: literalKind, text: text} }
func newInteger(value int) *node        { return newLiteral(strconv.Itoa(value)) }
func newReference(address string) *node { return &node{kind: referenceKind, text: address} }

// newStringList returns nil if texts is empty.
func newStringList(texts []string) *node {
	if len(texts) == 0 {
		return nil
	}
	list := &node{kind: listKind}
	for _, text := range texts {
		list.children = append(list.children, newString(text))
	}
	return list
}

// set adds or replaces the entry with exactly this key, unless value is nil. It returns n.
func (n *node) set(key string, value *node) *node {
	if value == nil {
		return n
	}
	value.key = key
	if index := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key }); index >= 0 {
		n.children[index] = value
	} else {
		n.children = append(n.children, value)
	}
	return n
}

// insertBeforeTables adds an entry after the leading scalars of n, which keeps a resource's one-line attributes together.
func (n *node) insertBeforeTables(key string, value *node) {
	value.key = key
	index := slices.IndexFunc(n.children, func(child *node) bool { return child.kind == tableKind || child.kind == yamlKind })
	if index < 0 {
		index = len(n.children)
	}
	n.children = slices.Insert(n.children, index, value)
}

// find returns the node at the path of keys, which are case-insensitive as in Traefik.
func (n *node) find(keys ...string) *node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for _, child := range n.children {
		if strings.EqualFold(child.key, keys[0]) {
			return child.find(keys[1:]...)
		}
	}
	return nil
}

// take removes and returns the node at the path of keys. It keeps the ancestors, because an empty table enables a feature.
func (n *node) take(keys ...string) *node {
	parent := n.find(keys[:len(keys)-1]...)
	child := parent.find(keys[len(keys)-1])
	parent.remove(child)
	return child
}

// removeIfEmpty removes the table at the path of keys if it has no entry, and then likewise its ancestors.
func (n *node) removeIfEmpty(keys ...string) {
	for ; len(keys) > 0; keys = keys[:len(keys)-1] {
		if table := n.find(keys...); table.isTable() && len(table.children) == 0 {
			n.take(keys...)
		}
	}
}

func (n *node) remove(child *node) {
	if n != nil {
		n.children = slices.DeleteFunc(n.children, func(other *node) bool { return other == child })
	}
}

// listChildren returns a copy of the children, so that the caller can remove some while it iterates.
func (n *node) listChildren() []*node {
	if n == nil {
		return nil
	}
	return slices.Clone(n.children)
}

func (n *node) isTable() bool { return n != nil && n.kind == tableKind }

func (n *node) getText() string {
	if n == nil {
		return ""
	}
	return n.text
}

// getTexts returns the items of a list, or the comma-separated parts of a scalar.
func (n *node) getTexts() (texts []string) {
	for _, child := range n.listChildren() {
		texts = append(texts, child.text)
	}
	return append(texts, splitList(n.getText())...)
}

// getBool returns fallback if n is absent, and false if it is not a boolean.
func (n *node) getBool(fallback bool) bool {
	if n == nil {
		return fallback
	}
	value, _ := strconv.ParseBool(n.text)
	return value
}

// omitIfEmpty returns nil for a table or list with no children.
func (n *node) omitIfEmpty() *node {
	if n == nil || len(n.children) == 0 {
		return nil
	}
	return n
}

// toYAML marks the table n for yamlencode. It returns nil for an empty table.
func (n *node) toYAML() *node {
	if n = n.omitIfEmpty(); n != nil {
		n.kind = yamlKind
	}
	return n
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func containsFold(list []string, text string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, text) })
}

// replacePlaceholders replaces each placeholder in text with the result of replace.
func replacePlaceholders(text string, replace func(placeholder string) string) string {
	var result strings.Builder
	offset := 0
	for _, span := range document.FindPlaceholders(text) {
		result.WriteString(text[offset:span[0]] + replace(text[span[0]:span[1]]))
		offset = span[1]
	}
	return result.String() + text[offset:]
}

func hasPlaceholder(text string) bool { return !document.IsKnown(text) }
